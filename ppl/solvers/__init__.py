"""Numerical methods that run the user's function, as a region, inside machine code.

`problem` has the one primitive that holds them, and `procedure` the notation that they are
written in. Each is written once: the backends that interpret a function call the same code.
"""
