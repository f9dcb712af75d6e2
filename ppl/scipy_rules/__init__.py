"""Traced versions of SciPy's solvers, interpolators and distributions.

Each module stands for the subpackage of its name, and is imported when a trace first meets that.
"""
