"""The statements of the language, as a model's code calls them."""

import inspect
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from distributions import Distribution
from distributions.base import on_tilde
from ppl.errors import Location, calling_frame, calling_location
from ppl.language.context import current_run, is_checking
from ppl.language.data.arrays import NotNumeric, as_numbers
from ppl.language.data.factors import Factor
from ppl.language.data.given import canonical
from ppl.language.data.table import Table
from ppl.language.messages import brief, fault
from ppl.language.model import Model, ModelFunction
from ppl.language.running.run import ModelRun, Recorded
from ppl.language.syntax.bytecode import assigned_name
from ppl.language.syntax.rewrite import StatementRewriter
from ppl.tracing import HELPERS, intercept
from ppl.tracing.control.branches.selections import Masked
from ppl.tracing.control.syntax.blocks import with_flow
from ppl.tracing.interception import has_flow
from ppl.tracing.source import Definition, recompile

_DECLARING = (Distribution, Model, Recorded)


def deterministic(value: Any) -> Any:
    """In `t = deterministic(value)`, record `value` in the trace as `t`, and return it."""
    return unrewritten(Recorded(value))


def observe(distribution: Distribution, value: Any, name: str | None = None) -> None:
    """Observe any expression under `distribution`, with no Jacobian.

    Unnamed observations are `obs`, `obs_2`, ... by source line. Those of a loop form one array.
    """
    location = calling_location()
    run = _running("observe", location)
    if not isinstance(distribution := _ours(distribution), Distribution):
        problem = f"observe takes a distribution first, not {brief(distribution)}."
        raise fault(location, problem, "Write observe(Normal(mu, sigma), value), without ~.")
    run.observe(_name(name, location), location, distribution, value)


def factor(logp: object, name: str | None = None) -> None:
    """Add the sum of `logp` to the log likelihood."""
    location = calling_location()
    run = _running("factor", location)
    try:
        terms = logp.sum() if type(logp) is Masked and not name else as_numbers(logp)
    except NotNumeric as error:
        advice = "Pass a log density, such as D.logpdf(x)."
        raise fault(location, error.describe("factor's logp"), advice) from None
    run.factor(_name(name, location), location, terms)


def unrewritten(operand: object) -> Any:
    """Execute a `~` or `deterministic` that the rewriting did not, or could not, reach."""
    frame = calling_frame()
    location = Location.of(frame)
    is_record = isinstance(operand, Recorded)
    what = "deterministic(...)" if is_record else f"~{brief(operand)}"
    run = _running(what, location)
    name = assigned_name(frame)
    function = inspect.unwrap(run.scope.model._definition._function)
    in_model = frame.f_code is function.__code__
    if name and (in_model or is_record):
        return run.assign(name, location.line, operand, frame.f_locals.get(name))
    if name:
        raise fault(
            location,
            f"{name} = {what} is in {frame.f_code.co_name}, which is not a model.",
            f"Decorate it with @model, and use it as a submodel: a = ~{frame.f_code.co_name}(...).",
        )
    advice = f"Give it a line of its own, x = {what}, and use x from there on."
    if in_model and not run.scope.has_source:
        raise fault(
            location,
            f"{what} is not assigned to a plain name. Targets such as x[i] need the source of "
            f"{function.__name__}, which Python has not kept or which has changed since import.",
            f"{advice} Or define the model in a file or a notebook cell, and import it again.",
        )
    advice += " In a loop, fill x = np.empty(n) with x[i] = ..."
    raise fault(location, f"{what} is not assigned to one variable.", advice)


def _running(what: str, location: Location) -> ModelRun:
    run = current_run.get()
    if run is None:
        problem = f"{what} only has a meaning while a model runs."
        raise fault(location, problem, "Put it in a function decorated with @model.")
    return run


def _name(name: object, location: Location) -> str | None:
    if name is None or (isinstance(name, str) and name):
        return name and canonical(name)
    raise fault(location, f"A name must be a string, not {brief(name)}.", 'Pass name="...".')


def _ours(operand: object) -> Any:
    """Return our version of one of SciPy's frozen distributions, and anything else as it is."""
    if isinstance(operand, _DECLARING) or not hasattr(type(operand), "rvs"):
        return operand
    from ppl.scipy_rules.stats import as_distribution

    return as_distribution(operand) or operand


def _assign(name: str, line: int, operand: Any, current: Any) -> Any:
    if isinstance(operand := _ours(operand), _DECLARING):
        return current_run.get().assign(name, line, operand, current)  # type: ignore[union-attr]
    return _ordinary(operand)


def _assign_part(name: str, line: int, operand: Any, holder: Any, keys: tuple[Any, ...]) -> None:
    current_run.get().assign_part(name, line, _ours(operand), holder, keys)  # type: ignore[union-attr]


class _Returned:
    """The result of someone else's function that happens to be called `deterministic`."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _record(function: Any, value: Any) -> Any:
    return Recorded(value) if function is deterministic else _Returned(function(value))


def _ordinary(operand: Any) -> Any:
    """Return what the right-hand side means in Python."""
    if isinstance(operand, _Returned):
        return operand.value
    if isinstance(operand, ModelFunction) or (
        isinstance(operand, type) and issubclass(operand, Distribution)
    ):
        name = operand.__name__  # type: ignore[union-attr]
        problem = f"~{name} lacks its arguments."
        raise fault(calling_location(), problem, f"Write ~{name}(...).")
    if hasattr(operand, "rvs"):
        problem = f"~ needs a distribution that this library has, not {brief(operand)}."
        advice = (
            "Give it its parameters, as in ~stats.norm(0, 1), or add a density with factor(...)."
        )
        raise fault(calling_location(), problem, advice)
    return ~operand


def _rebinding(value: object, name: str, current: object, key: object) -> Any:
    """Refuse a distribution that is assigned over an argument, or over its member `key`."""
    if isinstance(value, Distribution) and is_checking():
        if isinstance(current, dict):
            current = current.get(key)
        if isinstance(current, np.ndarray | float | int | Table | Factor):
            target = name if key is None else f"{name}[{key!r}]"
            problem = f"This replaces the data in {target}, and observes nothing."
            raise fault(calling_location(), problem, f"Add the ~: {target} = ~...")
    return value


_STATEMENT_HELPERS = {
    "_ppl_assign": _assign,
    "_ppl_assign_part": _assign_part,
    "_ppl_declares": lambda operand: isinstance(_ours(operand), _DECLARING),
    "_ppl_ordinary": _ordinary,
    "_ppl_record": _record,
    "_ppl_rebinding": _rebinding,
}


def _transform(tree: Definition) -> Definition:
    StatementRewriter(tree).generic_visit(tree)
    return intercept(tree)


def _transform_with_flow(tree: Definition) -> Definition:
    StatementRewriter(tree).generic_visit(tree)
    return intercept(tree, partial(with_flow, is_model=True))


def rewritten(function: FunctionType) -> FunctionType | None:
    """Return a model's function as every run executes it; None without its source."""
    transform = _transform_with_flow if has_flow() else _transform
    return recompile(function, transform, {**HELPERS, **_STATEMENT_HELPERS})


on_tilde(unrewritten)
