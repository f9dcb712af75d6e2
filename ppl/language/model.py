"""`@model`, and the models that come of calling such a function with data."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ppl.errors import calling_location, user_location
from ppl.language.context import current_run
from ppl.language.data.axes import Axes
from ppl.language.data.binding import Binder
from ppl.language.data.factors import Factor
from ppl.language.data.given import Given
from ppl.language.data.overrides import Override
from ppl.language.data.table import BoundFrame
from ppl.language.messages import brief, fault
from ppl.language.pickling import PickledByValue


class ModelFunction(PickledByValue):
    """A function of `~` statements. Calling it binds data and returns a `Model`."""

    def __init__(self, function: FunctionType) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._signature = inspect.signature(function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> "Model":
        try:
            call = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._function.__name__}{self._signature}: {error}") from None
        call.apply_defaults()
        run = current_run.get()
        binder = Binder(share=run is not None)
        arguments = {}
        for name, value in call.arguments.items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                arguments[name] = [binder.bind(v, f"{name}[{i}]") for i, v in enumerate(value)]
            else:
                arguments[name] = binder.bind(value, name)
        bound = Model(self, arguments, binder.axes, ())
        if run is not None:
            run.note_binding(bound, calling_location())
        return bound

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _refuse_uncalled(self, /, *args: Any, **kwargs: Any) -> "Model":
        return require_model(self)

    __or__ = condition = fix = _refuse_uncalled

    def __repr__(self) -> str:
        return f"<model function {self._function.__name__}{self._signature}>"


class Model(PickledByValue):
    """A model function together with private copies of its data. It never changes."""

    _overrides: Mapping[str, Override] = {}

    def __init__(
        self,
        definition: ModelFunction,
        arguments: dict[str, Any],
        axes: dict[str, Axes],
        givens: tuple[Given, ...],
    ) -> None:
        self._definition = definition
        self._arguments = arguments
        self._axes = axes  # By name, for the arguments that have labels.
        self._givens = givens
        self._name = definition._function.__name__

    def _rows(self) -> dict[str, Any]:
        """Return the index of each pandas argument."""
        firsts = {name: axes[0] for name, axes in self._axes.items()}
        named = {name: axis.labels for name, axis in firsts.items() if axis and not axis.name}
        return {name: index for name, index in named.items() if index is not None}

    def condition(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "Model":
        """Return a model in which the named variables, or elements like "x[0]", are observed."""
        return self._giving(values, named, fixed=False)

    def fix(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "Model":
        """Return a model in which the named variables or elements are constants, of no density."""
        return self._giving(values, named, fixed=True)

    def __or__(self, values: Mapping[str, Any]) -> "Model":
        return self.condition(values) if hasattr(values, "keys") else NotImplemented

    def _giving(self, values: Any, named: dict[str, Any], fixed: bool) -> "Model":
        values = named if values is None else {**values, **named}  # A pandas row or frame will do.
        givens = [Given.parse(key, value, fixed) for key, value in values.items()]
        return Model(self._definition, self._arguments, self._axes, (*self._givens, *givens))

    def _overriding(self, overrides: Mapping[str, Override]) -> "Model":
        changed = Model(self._definition, self._arguments, self._axes, self._givens)
        changed._overrides = overrides
        return changed

    def __invert__(self) -> Any:
        from ppl.language.syntax.statements import unrewritten  # That imports this module.

        return unrewritten(self)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={_outline(v)}" for name, v in self._arguments.items())
        text = f"{self._name}({arguments})"
        for given in self._givens:
            method = "fix" if given.fixed else "condition"
            text += f".{method}({{{given.key!r}: {_outline(given.value)}}})"
        return f"<Model {text}>"


def model(function: Callable[..., Any]) -> ModelFunction:
    """Make a model of a function in which `x = ~D` says that `x` follows the distribution `D`.

    `x` is observed if it is an argument that is not None, and latent otherwise. Call the result
    with data to get a model for `sample`.
    """
    if isinstance(function, ModelFunction):
        return function
    suspends = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    if not isinstance(function, FunctionType) or function.__code__.co_flags & suspends:
        problem = f"@model needs an ordinary function, not {brief(function)}."
        raise fault(user_location(), problem, "Put it on a `def` with no `yield` or `async`.")
    return ModelFunction(function)


def require_model(candidate: object) -> Model:
    """Return `candidate` if it is a model with its data, or say how to make it one."""
    if isinstance(candidate, Model):
        return candidate
    if isinstance(candidate, ModelFunction):
        name = candidate._function.__name__
        problem = f"{name} is a model function that has not been called."
        advice = f"Call it with its data: {name}({', '.join(candidate._signature.parameters)})."
    else:
        problem = f"Expected a model, but got {brief(candidate)}."
        advice = "Decorate a function with @model, and call it with its data."
    raise fault(user_location(), problem, advice)


def _outline(value: object) -> str:
    if isinstance(value, np.ndarray) and value.size > 4:
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, Factor):
        return f"factor{list(value.shape)}"
    return f"frame{brief(value.names)}" if isinstance(value, BoundFrame) else brief(value, 40)
