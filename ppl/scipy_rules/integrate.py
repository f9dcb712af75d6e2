"""Quadrature, and through `ode` the rest of `scipy.integrate`."""

from ppl.scipy_rules import ode  # noqa: F401 (its rules)
