"""The log density as a sampler's `init` and `step` see it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from samplers.density import Density, NativeDensity, NativeTarget

# Enough for a step to ask again, at no cost, for the point at which the last one ended.
_REMEMBERED = 2


class Names(Protocol):
    """Translates between a position and a model's variables."""

    def constrain(self, position: np.ndarray) -> dict[str, Any]: ...

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray: ...


class Target:
    """One chain's log density, with the methods of `ppl.LogDensity`."""

    def __init__(self, density: Density, dim: int, names: Names | None = None) -> None:
        self.dim = dim
        self._function: Callable[[np.ndarray], Any] = (
            NativeTarget(density).evaluate if isinstance(density, NativeDensity) else density
        )
        self._names = names
        self._recent: dict[bytes, tuple[float, Any]] = {}
        self.gradient_evaluations = 0

    def __call__(self, position: np.ndarray) -> float:
        """Return the log density, which is -inf wherever it is not finite."""
        return self._evaluate(position)[0]

    def value_and_grad(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient."""
        value, gradient = self._evaluate(position)
        if gradient is None:
            raise TypeError(
                "The density has no gradient. A sampler asks for one with needs_gradient = True."
            )
        self.gradient_evaluations += 1
        return value, np.array(gradient, float)

    def constrain(self, position: np.ndarray) -> dict[str, Any]:
        """Return a model's latents and deterministics by name, those of other blocks included."""
        return self._named().constrain(position)

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return the position at which the sampler's own latents have these values."""
        return self._named().unconstrain(values)

    def forget(self) -> None:
        """Drop the values that are remembered, because the density has changed."""
        self._recent.clear()

    def _evaluate(self, position: np.ndarray) -> tuple[float, Any]:
        position = np.array(position, float)
        key = position.tobytes()
        if (known := self._recent.pop(key, None)) is None:
            result = self._function(position)
            value, gradient = result if isinstance(result, tuple | list) else (result, None)
            known = float(value) if math.isfinite(value) else -math.inf, gradient
            if len(self._recent) == _REMEMBERED:
                del self._recent[next(iter(self._recent))]
        self._recent[key] = known
        return known

    def _named(self) -> Names:
        if self._names is None:
            raise TypeError("This density is not a model's, so it has no variables by name.")
        return self._names
