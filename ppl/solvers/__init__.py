"""Numerical methods that run the user's function, as a region, inside machine code.

`problem` has the one primitive that holds them. Each is written once, as a `Procedure`: the
backends that interpret a function call the same code.
"""
