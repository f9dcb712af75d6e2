"""The root finders of `scipy.optimize`.

Roots are found to full precision, which meets any tolerance, and derivatives come from the function
itself. So tolerances, limits on iterations and the user's own derivatives have nothing to change.
"""

import inspect
from typing import Any

import numpy as np
from scipy import optimize

from ppl.errors import user_location
from ppl.scipy_rules.functions import (
    Function,
    Report,
    floats,
    one_number,
    region_of,
    require_unset,
    solved,
    solver,
    unsupported,
    with_arguments,
)
from ppl.solvers.roots import BracketedRoot, OpenRoot, SystemRoot
from ppl.tracing.array import lift, wrap

_BRACKETING = ("brentq", "brenth", "ridder", "toms748", "bisect")
_LIMITS = ("xtol", "rtol", "tol", "ftol", "fatol", "maxiter", "maxfev")


def _precise(name: str) -> Function:
    """Return SciPy's function, with its own tolerances in place of any that the call gives.

    Like ours, it gives NaN where it has found no root.
    """
    function = getattr(optimize, name)
    signature = inspect.signature(function)

    def precise(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        for option in ("xtol", "rtol", "tol"):
            if np.all((given.get(option) or 0.0) > np.float64(1e-12)):
                del given[option]
        if name == "fsolve" and not given.get("full_output"):
            x, _, status, _ = function(**given | {"full_output": True})
            return x if status == 1 else x * np.nan
        result = function(**given)
        if name == "root" and not result.success:
            result.x *= np.nan
        if name == "root_scalar" and not result.converged:
            result.root = np.nan
        return result

    return precise


def _report(**values: Any) -> Report:
    return Report(converged=True, success=True, flag="converged", **values)


def _between(name: str, method: str, function: Function, a: Any, b: Any) -> Any:
    ends = floats([one_number(a), one_number(b)])
    region, operands = region_of(name, lambda x: one_number(function(x)), [ends[0]], [ends])
    problem = BracketedRoot(name, user_location(), region, method == "bisect")
    return wrap(solved(problem, lift(ends), *operands))


def _from_a_start(name: str, function: Function, x0: Any, x1: Any, uses_slope: bool) -> Any:
    x0 = floats(x0)
    x1 = x0 * (1 + 1e-4) + np.where(x0 >= 0, 1e-4, -1e-4) if x1 is None else floats(x1)

    def residual(x: Any) -> Any:
        return np.reshape(floats(function(x)), x.shape)

    region, operands = region_of(name, residual, [x0], [x1])
    problem = OpenRoot(name, user_location(), region, uses_slope)
    return wrap(solved(problem, lift([x0, x1]), *operands))


def _of_a_system(name: str, function: Function, x0: Any) -> Any:
    def residuals(x: Any) -> Any:
        result = np.ravel(floats(function(x)))
        if result.shape != x.shape:
            unsupported(name, f"{result.size} equations for {x.size} unknowns", "Give one for each")
        return result

    x0 = np.ravel(floats(x0))
    region, operands = region_of(name, residuals, [x0])
    return wrap(solved(SystemRoot(name, user_location(), region), lift(x0), *operands))


def _register_bracketing(name: str) -> None:
    @solver(f"scipy.optimize.{name}", _precise(name))
    def rule(f: Function, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(getattr(optimize, name)).bind(f, *args, **kwargs).arguments
        x = _between(name, name, with_arguments(f, given.get("args", ())), given["a"], given["b"])
        return (x, _report(root=x)) if given.get("full_output") else x


for _name in _BRACKETING:
    _register_bracketing(_name)


@solver("scipy.optimize.newton", _precise("newton"))
def newton(
    func: Function,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 0.0,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    require_unset("newton", full_output=full_output and np.size(floats(x0)) > 1)
    x = _from_a_start("newton", with_arguments(func, tuple(args)), x0, x1, fprime is not None)
    return (x, _report(root=x)) if full_output else x


@solver("scipy.optimize.root_scalar", _precise("root_scalar"))
def root_scalar(
    f: Function,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = None,
    rtol: Any = None,
    maxiter: Any = None,
    options: Any = None,
) -> Any:
    require_unset("root_scalar", **{k: v for k, v in (options or {}).items() if k not in _LIMITS})
    function = _value_alone(with_arguments(f, args), fprime is True or fprime2 is True)
    open_method = "newton" if fprime or x1 is None else "secant"
    method = (method or (open_method if bracket is None else "brentq")).lower()
    if method in _BRACKETING and bracket is not None:
        return _report(root=_between("root_scalar", method, function, *bracket[:2]))
    if method in ("newton", "halley", "secant") and x0 is not None:
        return _report(root=_from_a_start("root_scalar", function, x0, x1, method != "secant"))
    raise ValueError(f"root_scalar has no method {method!r} for this bracket and x0.")


def _value_alone(function: Function, gives_derivatives: bool) -> Function:
    return (lambda x: function(x)[0]) if gives_derivatives else function


@solver("scipy.optimize.fsolve", _precise("fsolve"))
def fsolve(
    func: Function,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: bool = False,
    col_deriv: bool = False,
    xtol: float = 0.0,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: float = 100,
    diag: Any = None,
) -> Any:
    require_unset("fsolve", factor=factor != 100, diag=diag)
    function = with_arguments(func, args)
    x = _of_a_system("fsolve", function, x0)
    return (x, {"fvec": floats(function(x))}, 1, "The solution converged.") if full_output else x


@solver("scipy.optimize.root", _precise("root"))
def root(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: Any = None,
    callback: Any = None,
    options: Any = None,
) -> Any:
    require_unset("root", **{k: v for k, v in (options or {}).items() if k not in _LIMITS})
    require_unset("root", callback=callback)
    if method.lower() not in ("hybr", "lm"):
        unsupported("root", f"method={method!r}", 'Choose "hybr" or "lm"')
    function = _value_alone(with_arguments(fun, args), jac is True)
    x = _of_a_system("root", function, x0)
    return _report(x=x, fun=floats(function(x)), status=1)
