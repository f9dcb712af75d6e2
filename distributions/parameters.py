"""What distributions and bijectors share: parameters that are declared as annotated fields."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from distributions.arrays import Shape

if TYPE_CHECKING:
    from distributions.supports import Support

_Formula = Callable[..., Any]
_FORMULAS = ("_logpdf", "_logcdf", "_logsf", "_quantile", "_forward", "_inverse")


_resolver: Callable[[_Formula], _Formula] | None = None


def on_formula(resolve: Callable[[_Formula], _Formula]) -> None:
    """Call `resolve(method)` in place of each formula of a user's class, as a tracer needs."""
    global _resolver
    _resolver = resolve


def _resolving(formula: _Formula) -> _Formula:
    @functools.wraps(formula)
    def method(*args: object) -> object:
        return _resolved(formula)(*args)

    return method


def _resolved(formula: _Formula) -> _Formula:
    # A class that is pickled by value would take along the resolver that `method` saw.
    return _resolver(formula) if _resolver else formula


@dataclass_transform(eq_default=False)
class Parametrised:
    """A class whose fields, such as `scale: Positive = 1.0`, give it a constructor.

    A field annotated with a support, or as `float`, is an array. Any other is a setting, or a
    part that has parameters of its own. A field whose default is None is optional.
    """

    _fields: ClassVar[tuple[str, ...]] = ()
    _constraints: ClassVar[dict[str, "Support"]] = {}
    _optional: ClassVar[frozenset[str]] = frozenset()
    _is_built_in: ClassVar[bool] = True
    #: Whether a constructor may change its arguments, or keep more than the fields show.
    _is_opaque: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls._is_built_in = _is_built_in(cls)
        for name in () if cls._is_built_in else _FORMULAS:
            if inspect.isfunction(formula := vars(cls).get(name)):
                setattr(cls, name, _resolving(formula))
        cls._is_opaque = any(map(_has_opaque_constructor, cls.__mro__[:-1]))
        if not inspect.get_annotations(cls) and len(cls.__bases__) == 1:
            return
        cls.__annotations__ = inspect.get_annotations(cls, eval_str=True)
        dataclasses.dataclass(cls, repr=False, eq=False, match_args=False)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls._fields = tuple(field.name for field in fields)
        cls._optional = frozenset(field.name for field in fields if field.default is None)
        cls._constraints = {
            field.name: support for field in fields if (support := _support_of(field.type))
        }

    @property
    def _name(self) -> str:
        return type(self).__name__

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments by name, without the optional ones that were left out."""
        # A trailing underscore keeps a field such as `mean_` from hiding a method.
        values = ((name.rstrip("_"), getattr(self, name)) for name in self._fields)
        return {name: value for name, value in values if value is not None}

    def _inner_axes(self, part: "Parametrised") -> Shape | None:
        """Return the batch axes that `part` has after those of `self`; None if that is unknown."""
        return None

    def _missing(self, what: str, remedy: str) -> NotImplementedError:
        return NotImplementedError(f"{self._name} has no {what}: {remedy}")


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("distributions.")


def _has_opaque_constructor(kind: type) -> bool:
    own = vars(kind)
    if "_fields" in own:  # By now it may have a generated constructor.
        return kind._is_opaque  # type: ignore[attr-defined]
    if _is_built_in(kind):
        return "__init__" in own and not inspect.get_annotations(kind)
    return "__init__" in own or "__post_init__" in own


def _support_of(hint: object) -> "Support | None":
    if hint is float:
        from distributions.supports import real  # Which needs bijectors, and so this module.

        return real
    return next(iter(getattr(hint, "__metadata__", ())), None)
