"""The base of distributions that are built from one other."""

from collections.abc import Iterable

from distributions.arrays import Shape
from distributions.base import Distribution
from distributions.parameters import Parametrised
from distributions.univariate import Univariate


class Wrapper(Univariate):
    """A distribution made from `base`. It has tails and quantiles if its events are scalars."""

    base: Univariate

    # Messages name the function that users call, rather than the class.
    _name = "Wrapper"

    def __post_init__(self) -> None:
        require_distribution(self.base, self._name)
        self.batch_shape, self.event_shape = self.base.batch_shape, self.base.event_shape
        super().__post_init__()

    def _parts(self) -> Iterable[Distribution]:
        return (self.base,)

    def _inner_axes(self, part: Parametrised) -> Shape | None:
        return ()

    def _require_univariate_base(self) -> None:
        if self.event_shape:
            raise ValueError(f"{self._name} needs a distribution of scalars, not {self.base!r}")

    def _require_base_with_tails(self) -> None:
        self._require_univariate_base()
        if not (isinstance(self.base, Univariate) and self.base._has_tails()):
            advice = ": derive its class from Univariate, and define _logcdf or _logsf"
            raise ValueError(
                f"{self._name} needs a CDF, which {self.base!r} does not have"
                + ("" if self.base._is_built_in else advice)
            )


def require_distribution(value: object, user: str) -> None:
    """Raise TypeError unless `value` is a distribution."""
    if not isinstance(value, Distribution):
        raise TypeError(f"{user} needs a distribution such as Normal(0, 1), not {value!r}")
