"""Warnings about a model that runs, but perhaps not as its author meant."""

import dis
import inspect
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from types import CodeType, FunctionType

import numpy as np

from ppl.errors import Location, ModelWarning, warn
from ppl.language.checking.survey import Survey
from ppl.language.data.factors import Factor
from ppl.language.data.table import BoundFrame
from ppl.language.messages import brief, count, quote
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, LEFT_OUT, Layout, Variable
from ppl.language.running.terms import marginal


def warn_of_negative_indexes(survey: Survey, surveys: Iterator[Survey]) -> None:
    """Warn where the indexed array is another at other points, and so comes of a latent."""
    others = list(islice(surveys, 3)) if survey.checker.negative else []
    for site, (description, indexed) in survey.checker.negative.items():
        elsewhere = [o.checker.negative[site] for o in others if site in o.checker.negative]
        if any(other.indexed.tobytes() != indexed.tobytes() for other in elsewhere):
            location, expression = site
            message = (
                f"{description}, so {expression} counts from the end.\n{quote(location)}\n"
                "A negative code usually stands for a missing or unseen category. Drop those "
                "rows; or if this is meant, write index % length."
            )
            warnings.warn_explicit(message, ModelWarning, *location)


def issue_deferred(survey: Survey) -> None:
    for message in survey.layout.warnings.values():
        warn(message)


def warn_of_missing_data(survey: Survey) -> None:
    lines = []
    for name, number in survey.missing.items():
        variable = survey.layout.variables[name]
        role, fate = (LATENT, "sampled") if LATENT in variable.roles else (LEFT_OUT, "left out")
        lines.append(
            f"{name} has {count(number, 'missing value')} of {int(np.prod(variable.shape))}, "
            f"starting at {variable.first(role)}, which will be {fate} ({variable.location})."
        )
    if lines:
        warn("\n".join(lines))


def warn_of_gaps_without_formula(layout: Layout, consequence: str) -> None:
    """Warn of events that are observed in part, where that part has no density of its own."""
    for variable in layout.having(LATENT):
        distribution = variable.distribution
        if distribution is None or not variable.has_data or not (event := distribution.event_shape):
            continue
        if all(s.known_parts(len(event)) is None for s in variable.statements.examples()):
            continue
        shape = distribution.batch_shape + event
        if marginal(distribution, np.zeros(shape), np.ones(shape, bool)) is None:
            warn(
                f"{variable.name} has rows with gaps, and {brief(distribution)} has no formula for "
                f"part of a row.\n{quote(variable.location)}\n{consequence}."
            )


def warn_of_ignored_data(model: Model, survey: Survey) -> None:
    """Catch the mistakes that quietly leave data out of the likelihood."""
    function = inspect.unwrap(model._definition._function)
    code, layout = function.__code__, survey.layout
    mentions = _mentions(code)
    for name, value in model._arguments.items():
        is_unused = not mentions[name] and not name.startswith("_")
        if (
            is_unused
            and isinstance(value, np.ndarray | BoundFrame | Factor)
            and "locals" not in code.co_names
        ):
            target = f'{name}["y"]' if isinstance(value, BoundFrame) else name
            warn(
                f"The model {model._name} never uses its data {name}.\n"
                f"{quote(Location(code.co_filename, code.co_firstlineno))}\n"
                f"To observe it, write {target} = ~D. If it is not needed, rename it _{name}."
            )
    if layout.factors or any(variable.has_data for variable in layout.variables.values()):
        return
    # The model observes nothing. That is right for a prior, so look for signs of another intent.
    if survey.checker.density and "factor" not in code.co_names:
        warn(
            f"The model {model._name} computes a log density, but observes nothing.\n"
            f"{quote(survey.checker.density)}\nTo add it to the likelihood, pass it to factor."
        )
    for variable in layout.having(LATENT):
        is_never_read = mentions[variable.name] == 1 and variable.name not in model._arguments
        if is_never_read and (found := _namesake(variable, model, function)):
            warn(
                f"{variable.name} is latent, and the data in {found[0]} is not observed.\n"
                f"{quote(variable.location)}\n"
                f"To observe it, {found[1]}. If it is meant to be latent, rename it."
            )


def _mentions(code: CodeType) -> Counter[str]:
    """Count how often each local name is read or assigned. Inner functions may do both."""
    mentions = Counter(code.co_cellvars * 2)
    for instruction in dis.get_instructions(code):
        if "FAST" in instruction.opname:  # Some instructions name two variables.
            names = instruction.argval
            mentions.update(names if isinstance(names, tuple) else [names])
    return mentions


def _namesake(variable: Variable, model: Model, function: FunctionType) -> tuple[str, str] | None:
    """Return where there is data of a variable's name, and how to observe that."""
    name = variable.name
    for argument, value in model._arguments.items():
        is_column = isinstance(value, BoundFrame) and name in value.names
        if is_column or (isinstance(value, dict) and isinstance(value.get(name), np.ndarray)):
            return f"{argument}[{name!r}]", f"write {argument}[{name!r}] = ~D"
    # A model that reads no global data may be waiting for `condition`.
    arrays = {k: v for k, v in function.__globals__.items() if hasattr(type(v), "__array__")}
    reads_globals = not arrays.keys().isdisjoint(function.__code__.co_names)
    if reads_globals and name in arrays and np.shape(arrays[name]) == variable.shape != ():
        return f"the global {name}", f"make {name} an argument of the model"
    return None
