"""SciPy's ODE solvers in a survey, whose wild points must neither hang them nor make them lie."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

from ppl.tracing.registry import rule_for
from ppl.tracing.runs import state

# Each solver's name for the user's function.
_FUNCTIONS = {"solve_ivp": "fun", "odeint": "func"}
_MOST_CALLS = 100_000


def is_solver(function: Any, name: str | None) -> bool:
    """Asking for its rule loads that, and so later plain runs know that there are solvers."""
    return name in _FUNCTIONS and rule_for(function) is not None


def solving(solver: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call it as it is, but raise a numerical error where it fails or would go on and on."""
    from scipy.integrate import ODEintWarning

    name, calls, checker = solver.__name__, itertools.count(), state.checker
    function = args[0] if args else options.pop(_FUNCTIONS[name])
    most = _MOST_CALLS * (10 if options.get("max_step") or options.get("hmax") else 1)

    def counted(*inputs: Any) -> Any:
        if (count := next(calls)) == 1:
            state.checker = None  # The checks would cost several times more than the function.
        if count > most:
            raise OverflowError(f'{name} took too many steps. If it is stiff, use method="LSODA"')
        return function(*inputs)

    # A failed `odeint` warns and returns unset memory, and a failed `solve_ivp` too few values.
    try:
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            result = solver(counted, *args[1:], **options)
    except ODEintWarning as warning:
        raise OverflowError(f"odeint failed: {str(warning).partition(' Run with')[0]}") from None
    finally:
        state.checker = checker
    if name == "solve_ivp" and not result.success:
        raise OverflowError(f"solve_ivp failed: {result.message}")
    return result
