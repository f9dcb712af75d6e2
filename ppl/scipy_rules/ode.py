"""`solve_ivp` and `odeint`."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from ppl.errors import Location, ModelError, user_location
from ppl.primitives.graph import Graph
from ppl.primitives.region import Region
from ppl.primitives.structure import reshaped
from ppl.scipy_rules.functions import (
    Function,
    Report,
    by_name,
    floats,
    region_of,
    require_unset,
    solved,
    solver,
    unsupported,
)
from ppl.solvers.ode import InitialValue
from ppl.solvers.ode.problem import PRECISE_ATOL, PRECISE_RTOL
from ppl.tracing.array import is_live, lift, plain_of, wrap
from ppl.tracing.interception import resolve
from ppl.tracing.runs import refuse, state

# For a tolerance that the call leaves out. `solve_ivp`'s own 1e-3 makes a density too rough.
_TOLERANCE = 1e-8
_MOST_STEPS = 100_000
_METHODS: dict[str, Any] = {
    **dict.fromkeys(["RK23", "RK45", "DOP853"], "explicit"),
    **dict.fromkeys(["Radau", "BDF"], "implicit"),
    "LSODA": "both",
}
# Only SciPy needs these: the Jacobian comes from the right-hand side itself.
_ABOUT_THE_JACOBIAN = ("jac", "jac_sparsity", "lband", "uband")
# What each line of the user's last asked for under a trace.
_traced: dict[Location, InitialValue] = {}


def _solution(
    name: str,
    slopes: Function,
    start: Any,
    end: Any,
    y0: Any,
    method: Any,
    rtol: Any = None,
    atol: Any = None,
    first_step: Any = None,
    max_step: Any = math.inf,
    most_steps: int = 0,
    times: Any = (),
) -> Callable[[Any], Any]:
    """Trace the slopes. Return a function from times, in order from `start`, to a row for each."""
    start, end, y0, location = floats(start), floats(end), floats(y0), user_location()
    if np.ndim(y0) != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    # The solver goes forwards, in a time that may run against the user's.
    sign = np.where(end < start, -1.0, 1.0)[()]

    def turned(x: Any) -> Any:
        return sign * x if is_live(sign) or sign < 0 else x

    def forwards(t: Any, y: Any) -> Any:
        result = np.ravel(floats(slopes(turned(t), y)))
        if result.size not in (1, y.size):
            raise ValueError(f"{name}'s function gave {result.size} slopes for {y.size} values.")
        return turned(result if result.size > 1 else np.broadcast_to(result, y.shape))

    origin = [turned(start), y0]
    both, operands = region_of(name, forwards, origin, [end, times], also=origin)
    inputs, outputs = both.graph
    region, initial = Region(Graph(inputs, outputs[:1])), Region(Graph(inputs[2:], outputs[1:]))
    problem = _traced[location] = InitialValue(name, location, region, (), initial, method)
    rtol, atol = (_TOLERANCE if x is None else floats(x) for x in (rtol, atol))
    forced = np.minimum(abs(end - start) / max_step, 100 * _MOST_STEPS)

    def at(times: Any) -> Any:
        limit = max(_MOST_STEPS, most_steps) + 2 * (forced + len(times))
        numbers = [limit, 0.0 if first_step is None else first_step, max_step, np.min(rtol)]
        controls = np.concatenate([floats(numbers), np.broadcast_to(atol, y0.shape)])
        args = map(lift, (turned(times), controls))
        return wrap(reshaped(solved(problem, *args, *operands), (len(times), len(y0))))

    return at


def _precise_odeint(func: Function, y0: Any, t: Any, *args: Any, **options: Any) -> Any:
    options |= by_name(odeint, args)
    if _has_pulses():
        return odeint(func, y0, t, **options)
    if options.get("full_output"):
        return integrate.odeint(func, y0, t, **options | _tightened(options))
    return _by_lsoda(func, y0, t, **options)


def _precise_solve_ivp(fun: Function, t_span: Any, y0: Any, *args: Any, **options: Any) -> Any:
    options |= by_name(solve_ivp, args)
    if _has_pulses():
        return solve_ivp(fun, t_span, y0, **options)
    (start, end), times = t_span, options.get("t_eval")
    is_special = any(map(options.get, ("dense_output", "events", "vectorized")))
    # A line that has been traced reads no more of the steps than their ends.
    if is_special or np.iscomplexobj(y0) or (times is None and user_location() not in _traced):
        return integrate.solve_ivp(fun, t_span, y0, **options | _tightened(options))
    longest, extra = options.get("max_step", math.inf), options.get("args")
    rows = _by_lsoda(
        fun,
        y0,
        np.r_[start, end if times is None else times],
        args=() if extra is None else tuple(extra),
        tfirst=True,
        atol=options.get("atol"),
        hmax=longest if longest < math.inf else 0.0,
        tcrit=[end] if end > start else None,  # An interpolant may have no value beyond it.
    )
    if times is None:
        return _Result(np.array([start, end], float), rows.T, None)
    return _Result(np.asarray(times), rows[1:].T, None)


def _has_pulses() -> bool:
    """SciPy may step over a pulse at any tolerance, so it is no judge of a line that has one."""
    problem = None if state.run else _traced.get(user_location())
    return problem is not None and bool(problem.switches_in_time)


def _by_lsoda(func: Function, y0: Any, t: Any, **options: Any) -> np.ndarray:
    """Call `odeint`, whose loop is not in Python, at full precision or nearly; or give NaN."""
    first, last = np.asarray(t)[[0, -1]]
    if first == last:
        return np.tile(np.asarray(y0, float), (len(t), 1))
    for looseness in (1, 1000):
        tight = _tightened(options, looseness) | {"mxstep": _MOST_STEPS // 5, "full_output": True}
        with warnings.catch_warnings(action="ignore", category=integrate.ODEintWarning):
            rows, report = integrate.odeint(func, y0, t, **options | tight)
        # It reports success at a pole too, but has then stopped short.
        reach = abs(report["tcur"][-1] - first) if "success" in report["message"] else 0.0
        if reach >= (1 - 1e-9) * abs(last - first):
            return rows
    return np.full_like(rows, math.nan)


def _tightened(options: dict[str, Any], looseness: float = 1) -> dict[str, Any]:
    atol = _TOLERANCE if options.get("atol") is None else options["atol"]
    return {"rtol": PRECISE_RTOL * looseness, "atol": np.minimum(atol, PRECISE_ATOL * looseness)}


class _Result(Report):
    def __init__(self, t: Any, y: Any, sol: Any) -> None:
        super().__init__(t=t, y=y, sol=sol, t_events=None, y_events=None)
        self.update(success=True, status=0, message="")


class _Ends:
    """An array with an `axis` along the solver's steps, of which only the ends are known."""

    def __init__(self, ends: Any, axis: int) -> None:
        self._ends, self._axis = ends, axis

    @property
    def T(self) -> "_Ends":
        return _Ends(self._ends.T, self._ends.ndim - 1 - self._axis)

    def __getitem__(self, key: object) -> Any:
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((i for i, part in enumerate(keys) if part is ...), len(keys))
        keys[gap : gap + 1] = [slice(None)] * (self._ends.ndim - len(keys) + (gap < len(keys)))
        step, result = keys[self._axis], self._ends[tuple(keys)]
        if isinstance(step, slice) and step == slice(None):
            return _Ends(result, min(self._axis, result.ndim - 1))
        return result if isinstance(step, int) and step in (0, -1) else self._refuse()

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self._ends))) if self._axis else self._refuse()

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        refuse(
            ModelError(
                f"{user_location()}: solve_ivp's own steps depend on the parameters, so only the "
                "ends can be read, as in sol.y[:, -1].\nPass t_eval= for other times."
            )
        )

    __array__ = __array_function__ = __array_ufunc__ = __len__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name.startswith("_") else self._refuse()


@solver("scipy.integrate.solve_ivp", _precise_solve_ivp)
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    require_unset("solve_ivp", "Split the span, or branch in the function", events=events)
    known = {k: options.pop(k) for k in ("rtol", "atol", "first_step", "max_step") if k in options}
    require_unset("solve_ivp", **{k: v for k, v in options.items() if k not in _ABOUT_THE_JACOBIAN})
    if (kind := _METHODS.get(getattr(method, "__name__", method))) is None:
        unsupported("solve_ivp", f"method={method!r}", f"Choose one of {', '.join(_METHODS)}")
    if not is_live(y0) and np.iscomplexobj(plain_of(y0)):
        unsupported("solve_ivp", "complex numbers", "Solve for the real and imaginary parts")
    start, end = t_span

    def slopes(t: Any, y: Any) -> Any:
        return resolve(fun)(t, y[:, None] if vectorized else y, *(() if args is None else args))

    times = floats([start, end] if t_eval is None else t_eval)
    if not is_live([start, end, times]):
        _check_times(float(start), float(end), times)
    at = _solution("solve_ivp", slopes, start, end, y0, kind, times=times, **known)

    def dense(t: Any) -> Any:
        flat = np.ravel(floats(t))
        order = np.argsort(abs(flat - start))
        return at(flat[order])[np.argsort(order)].T.reshape(-1, *np.shape(t))

    sol = dense if dense_output else None
    if t_eval is None:
        ends = np.stack([floats(y0), at(times[1:])[0]], axis=1)
        return _Result(_Ends(times, 0), _Ends(ends, 1), sol)
    return _Result(times, at(times).T if len(times) else np.empty((len(y0), 0)), sol)


def _check_times(start: float, end: float, times: np.ndarray) -> None:
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    if np.any(times < min(start, end)) or np.any(times > max(start, end)):
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    if np.any(np.diff(times) * (end - start) < 0):
        raise ValueError("Values in `t_eval` are not properly sorted.")


@solver("scipy.integrate.odeint", _precise_odeint)
def odeint(
    func: Function,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: int = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: bool = False,
    tfirst: bool = False,
) -> Any:
    require_unset("odeint", "Leave it out: jumps in the function are found unaided", tcrit=tcrit)
    require_unset("odeint", full_output=full_output, hmin=hmin != 0, ixpr=ixpr, mxhnil=mxhnil)
    require_unset("odeint", mxordn=mxordn != 12, mxords=mxords != 5, printmessg=printmessg)
    t = floats(t)

    def slopes(time: Any, y: Any) -> Any:
        return resolve(func)(*((time, y) if tfirst else (y, time)), *args)

    controls = rtol, atol, abs(h0), hmax or math.inf, mxstep * len(t)
    y0 = np.atleast_1d(floats(y0))
    return _solution("odeint", slopes, t[0], t[-1], y0, "both", *controls, times=t)(t)
