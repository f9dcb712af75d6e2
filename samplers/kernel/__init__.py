"""The native loop: trajectories, and the adaptation that happens at every draw.

`layout` and `cache` are ordinary Python. The other modules are numba source, imported only by the
process that `cache` starts to compile them, once for each installation.
"""
