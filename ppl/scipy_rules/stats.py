"""The methods of `scipy.stats`' distributions, frozen or not, by way of the table in `families`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from distributions import Distribution
from ppl.scipy_rules.families import MULTIVARIATE, UNIVARIATE
from ppl.tracing.array import as_array
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown

_AT_A_POINT: dict[str, Callable[[Any, Any], Any]] = {
    "logpdf": lambda ours, x: ours.logpdf(x),
    "logpmf": lambda ours, x: ours.logpdf(x),
    "pdf": lambda ours, x: np.exp(ours.logpdf(x)),
    "pmf": lambda ours, x: np.exp(ours.logpdf(x)),
    "logcdf": lambda ours, x: ours.logcdf(x),
    "logsf": lambda ours, x: ours.logsf(x),
    "cdf": lambda ours, x: np.exp(ours.logcdf(x)),
    "sf": lambda ours, x: np.exp(ours.logsf(x)),
    "ppf": lambda ours, q: ours.quantile(q),
    "isf": lambda ours, q: ours.quantile(1 - q),
}
_OF_THE_WHOLE: dict[str, Callable[[Any], Any]] = {
    "mean": lambda ours: ours.mean(),
    "var": lambda ours: ours.variance(),
    "std": lambda ours: np.sqrt(ours.variance()),
    "median": lambda ours: ours.quantile(0.5),
}
_DENSITIES = ("logpdf", "logpmf", "pdf", "pmf")
_SYMMETRIC = ("norm", "t", "cauchy", "logistic", "laplace")
_WITHOUT_TAILS = ("rice", "skellam", "vonmises")
# What SciPy calls a method's first argument.
_POINTS = ("x", "k", "q", "X")


class Frozen:
    """Stands in for a frozen distribution whose parameters are traced."""

    def __init__(self, name: str, distribution: Distribution) -> None:
        self.name, self.distribution = name, distribution

    def rvs(self, *args: Any, **kwargs: Any) -> Any:
        refuse_unknown(f"scipy.stats.{self.name}.rvs")

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self.answer, method)

    def answer(self, method: str, *args: Any, **kwargs: Any) -> Any:
        ours, is_scalar = self.distribution, self.name in UNIVARIATE
        is_known = method in _DENSITIES or (is_scalar and self.name not in _WITHOUT_TAILS)
        if is_known and method in _OF_THE_WHOLE:
            return _OF_THE_WHOLE[method](ours)
        if not is_known or method not in _AT_A_POINT:
            refuse_unknown(f"scipy.stats.{self.name}.{method}")
        [x] = map(as_array, [*args, *kwargs.values()])
        if method == "isf" and self.name in _SYMMETRIC:  # `1 - q` would lose a small `q`.
            return 2 * _AT_A_POINT["ppf"](ours, 0.5) - _AT_A_POINT["ppf"](ours, x)
        if self.name == "vonmises":
            x = _within_a_turn(x, ours)
        elif self.name == "dirichlet":  # SciPy lays these two kinds out with the batch last.
            x = x.T
        elif self.name.endswith("wishart") and x.ndim == 3:
            x = np.moveaxis(x, -1, 0)
        elif self.name.startswith("multivariate") and ours.event_shape == (1,):
            x = x.reshape(-1, 1)
        result = _AT_A_POINT[method](ours, x)
        return np.squeeze(result)[()] if self.name.startswith("multivariate") else result


def _within_a_turn(x: Any, ours: Distribution) -> Any:
    lower, upper = ours.support.lower, ours.support.upper
    return (x - lower) % (upper - lower) + lower if np.all(np.isfinite(lower)) else x


def as_distribution(theirs: object) -> Distribution | None:
    """Return our version of a frozen distribution, or None if we have none."""
    frozen = theirs if isinstance(theirs, Frozen) else _of_frozen(theirs)
    return frozen.distribution if frozen else None


def _name_of(family: object) -> str | None:
    """Return a family's name in the tables. A user's subclass may be called anything."""
    for name in (getattr(family, "name", ""), type(family).__name__.removesuffix("_gen")):
        if name in UNIVARIATE | MULTIVARIATE and type(family) is type(getattr(stats, name)):
            return name
    return None


def _freeze(family: Any, *args: Any, **kwargs: Any) -> Frozen:
    if (name := _name_of(family)) is None:
        refuse_unknown(f"scipy.stats.{getattr(family, 'name', type(family).__name__)}")
    if name in MULTIVARIATE:
        for option in kwargs.keys() - inspect.signature(MULTIVARIATE[name]).parameters.keys():
            if kwargs.pop(option):
                refuse_unknown(f"scipy.stats.{name} with {option}=")
        given = {key: as_array(x) for key, x in kwargs.items() if x is not None}
        return Frozen(
            name, MULTIVARIATE[name](*(x if x is None else as_array(x) for x in args), **given)
        )
    defaults = {"loc": 0} if isinstance(family, stats.rv_discrete) else {"loc": 0.0, "scale": 1.0}
    names = [*(family.shapes or "").replace(",", " ").split(), *defaults]
    given = defaults | dict(zip(names, args, strict=False)) | kwargs
    if len(args) > len(names) or given.keys() != set(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError(f"scipy.stats.{name} takes the parameters {', '.join(names)}.")
    return Frozen(name, UNIVARIATE[name](*(as_array(given[key])[()] for key in names)))


def _of_frozen(theirs: Any) -> Frozen | None:
    if _name_of(getattr(theirs, "dist", None)):
        return _freeze(theirs.dist, *theirs.args, **theirs.kwds)
    name = type(theirs).__name__.removesuffix("_frozen")
    if name in MULTIVARIATE and type(theirs).__name__ != name:
        parameters = inspect.signature(MULTIVARIATE[name]).parameters
        return _freeze(getattr(stats, name), *(getattr(theirs, key) for key in parameters))
    return None


def _of_a_family(method: str, family: Any, *args: Any, **kwargs: Any) -> Any:
    count = int(method in _AT_A_POINT)
    point = [kwargs.pop(key) for key in _POINTS if key in kwargs]
    point, args = (point, args) if point else (list(args[:count]), args[count:])
    return _freeze(family, *args, **kwargs).answer(method, *point)


def _of_a_frozen(method: str, theirs: Any, *args: Any, **kwargs: Any) -> Any:
    if (frozen := _of_frozen(theirs)) is None:
        refuse_unknown(f"scipy.stats.{getattr(getattr(theirs, 'dist', theirs), 'name', theirs)}")
    return frozen.answer(method, *args, **kwargs)


def _register(kind: type, rule: Callable[..., Any]) -> None:
    for method in (*_AT_A_POINT, *_OF_THE_WHOLE):
        if inspect.isfunction(getattr(kind, method, None)):
            implements(f"{kind.__module__}.{kind.__name__}.{method}")(partial(rule, method))


_multivariate = [type(getattr(stats, name)) for name in MULTIVARIATE]
for _kind in (stats.rv_continuous, stats.rv_discrete, *_multivariate):
    _register(_kind, _of_a_family)
    implements(f"{_kind.__module__}.{_kind.__name__}.__call__")(_freeze)
    _frozen = vars(inspect.getmodule(_kind))[f"{_kind.__name__.removesuffix('_gen')}_frozen"]
    _register(_frozen, _of_a_frozen)
