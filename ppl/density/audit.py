"""The audit of a fit: where it went, what it computed must be what plain runs compute."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from time import thread_time
from typing import Any

import numpy as np

from ppl.backends import Differentiator
from ppl.backends.prepared import Gradient
from ppl.backends.verification import ARRAY, Evaluation, Mismatch, slopes, wrong_slope, wrong_value
from ppl.density.angles import wrapped
from ppl.density.flat import FlatDensity
from ppl.density.lines import terms_by_line, traced_lines
from ppl.errors import Location, ModelError, warn
from ppl.language.checking.exceptions import blame
from ppl.language.messages import element, quote
from ppl.language.running.layout import LATENT
from ppl.primitives.failures import counting_failures
from ppl.primitives.repetition import LOST
from ppl.tracing.precision import precisely
from ppl.tracing.runs import state

# An audit goes on to another point if that keeps it within this share of the fit's time.
SHARE = 0.07
MOST_POINTS = 24
_PROBES, _FEWEST_FAULTS = 100, 3
# An error that changes by this much among the draws moves them by about a tenth of their spread.
_ROUGHEST, _ROUGHNESS_POINTS = 0.3, 8

_VALUE_ADVICE = (
    "Look in what this line reads for an object that is no NumPy array, such as a pandas Series, "
    "for an overflow, or for code that relies on an exception or on rounding."
)
_SLOPE_ADVICE = (
    "Look in what this line reads for a @primitive with a wrong derivative, or for a value found "
    "by comparisons alone, as in a bisection: a last step of Newton's method gives that its slope."
)

Check = Callable[[Gradient, Evaluation, np.ndarray, np.ndarray], Mismatch | bool | None]


class Audit:
    """Holds `traced`, which gives a fit its value and gradient, to plain runs of `density`.

    `backend` names what runs for `ad`. `sloped` marks the coordinates that have a gradient.
    """

    _remedy = 'ad="finite" uses plain runs alone, and is slower.'

    def __init__(
        self,
        density: FlatDensity,
        traced: Gradient,
        ad: Differentiator,
        backend: str,
        sloped: np.ndarray,
    ) -> None:
        self._density, self._sloped, self._backend = density, sloped, backend
        self._ad = backend if isinstance(ad, str) else ad
        self._no_gradient = math.nan, np.full(density.dim, math.nan)
        blanks = [np.broadcast_to(math.nan, variable.shape) for variable in density._outputs]
        #: The points at which a loop did not end, so that a plain run would hang.
        self._endless: set[bytes] = set()
        self._traced = _tolerant(partial(self._watch, traced), self._no_gradient)
        self._loose = _tolerant(traced, self._no_gradient)  # for use outside `precisely`
        self._plain = _tolerant(self._run_plain, (math.nan, blanks))
        self._drawn = _tolerant(lambda x: density._map(x[None]), blanks)

    def run(self, positions: np.ndarray, seconds: float) -> dict[str, Any]:
        """Audit some of the (chain, draw, dim) positions of a fit that took `seconds`.

        Warn of the first mismatch, and return the attributes that record the audit in a trace.
        """
        if self._backend in ("finite", "none"):
            return {"audited_points": 0, "audit": "The fit was made of plain runs."}
        began, budget = thread_time(), SHARE * seconds
        visits = _visits(positions, self._density)
        with np.errstate(all="ignore"), precisely():
            if state.is_precise and (problem := self._tolerance_problem(positions)):
                warn(f"The fit may be wrong. {problem}")
                return {"audited_points": _ROUGHNESS_POINTS, "audit": problem}
            for count, (x, direction) in enumerate(visits, start=1):
                # A plain run may underflow onto a pole, which compiled code rightly avoids.
                is_pole = self._value(x) == math.inf
                if count == 1:
                    is_dear = 2 * (thread_time() - began) > budget
                if problem := None if is_pole else self._examine(x, direction, is_dear):
                    warn(
                        f"The fit may be wrong: ad={self._backend!r} differs from plain runs. "
                        f"{problem} {self._remedy}"
                    )
                    return {"audited_points": count, "audit": problem}
                if (thread_time() - began) * (count + 1) / count > budget:
                    break
        verdict = "The log density and the variables agree with plain runs"
        if self._sloped.any():
            verdict += ", and a slope with that density" if is_dear else ", and so does a slope"
        return {"audited_points": count, "audit": f"{verdict}."}

    def fault_near(self, positions: np.ndarray) -> str | None:
        """Explain a fault that trajectories from the positions would often meet, if any."""
        rng, rows = np.random.default_rng(0), positions.reshape(-1, positions.shape[-1])
        starts, ahead, behind = rows[rng.integers(len(rows), size=(3, _PROBES))]
        with np.errstate(all="ignore"):
            probes = starts + (ahead - behind) * self._sloped / 2
            faults = [x for x in probes if not math.isfinite(_usable(self._traced, x))]
            faults = [x for x in faults if x.tobytes() not in self._endless]
            if len(faults) < _FEWEST_FAULTS:
                return None
            x = faults[0]
            if math.isfinite(self._value(x)):
                where = self._where(lambda traced, _, x, __: _no_gradient(traced, x), x, x)
                return (
                    f"The gradient of this line's log density is NaN or infinite.{where}\n"
                    "Look in what it reads for a square root, norm or power at 0, or a @primitive."
                )
            return self._density._diagnose(x, lambda x: self._traced(x)[1])

    def _watch(self, traced: Gradient, x: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            with counting_failures() as failures:
                return traced(x)
        except ModelError:
            self._endless.add(x.tobytes())
            raise
        finally:
            if any(failure.reason == LOST for failure in failures):
                self._endless.add(x.tobytes())

    def _run_plain(self, x: np.ndarray) -> Any:
        if x.tobytes() in self._endless:
            raise OverflowError(LOST)
        return self._density._evaluate(x)

    def _value(self, x: np.ndarray) -> float:
        return self._plain(x)[0]

    def _tolerance_problem(self, positions: np.ndarray) -> str | None:
        """Say if the errors that ODE solvers were allowed are large enough to shape the fit."""
        points = [x for x, _ in islice(_visits(positions, self._density), _ROUGHNESS_POINTS)]
        with precisely(False):
            loose = np.array([self._loose(x)[0] for x in points])
        errors = loose - [self._traced(x)[0] for x in points]
        errors = errors[np.isfinite(errors)]
        if len(errors) < 2 or np.ptp(errors) <= _ROUGHEST:
            return None
        return (
            f"An ODE solver's error changes the log density by {np.ptp(errors):.2g} between draws."
            "\nPass a smaller rtol=, and an atol= far below the smallest values that matter."
        )

    def _examine(self, x: np.ndarray, direction: np.ndarray, is_dear: bool) -> str | None:
        """Describe the first fault at `x`. If a plain run `is_dear`, a sound fit needs just one."""
        traced = self._traced
        # A plain run that has failed has no variables to compare.
        if math.isfinite(self._value(x)) and (problem := self._variable_problem(x, direction)):
            return problem
        # A fit never stays where it finds no density, so a false edge shows only beside its path.
        beside = [] if is_dear else self._density._beside(x, direction)
        for point in (x, *(y for y in beside if not _usable(traced, y) > -math.inf)):
            if problem := self._density_problem(point, direction):
                return problem
        direction = direction * self._sloped
        if not direction.any():
            return None
        if is_dear and not wrong_slope(traced, lambda x: traced(x)[0], x, direction):
            return None
        return self._slope_problem(x, direction)

    def _variable_problem(self, x: np.ndarray, direction: np.ndarray) -> str | None:
        def drawn(index: int, x: np.ndarray) -> np.ndarray:
            return self._drawn(x)[index].reshape(self._density._outputs[index].shape)

        def plain(index: int, x: np.ndarray) -> Any:
            return self._plain(x)[1][index]

        for i, variable in enumerate(self._density._outputs):
            if found := wrong_value(partial(drawn, i), partial(plain, i), x, direction, ARRAY):
                name, where = element(variable.name, found.position), quote(variable.location)
                return f"{name} is {_contrast(found)}.\n{where}\n{_VALUE_ADVICE}"
        return None

    def _density_problem(self, x: np.ndarray, direction: np.ndarray) -> str | None:
        if not (found := _wrong_density(self._traced, self._value, x, direction)):
            return None
        problem = f"The log density is {_contrast(found)}."
        if math.isfinite(self._traced(x)[0]) and not math.isfinite(found.found):
            problem = "The gradient is not finite at a point where the log density is."
        return f"{problem}{self._where(_wrong_density, x, direction)}\n{_VALUE_ADVICE}"

    def _slope_problem(self, x: np.ndarray, direction: np.ndarray) -> str | None:
        if not (found := wrong_slope(self._traced, self._value, x, direction)):
            return None
        # Slopes add up, so the variable with the largest error is to blame.
        name, largest = "the latents", 0.0
        for variable in self._density._layout.having(LATENT):
            part, span = np.zeros(len(x)), variable.span or slice(0)
            part[span] = direction[span]
            if part.any():
                own, plain = slopes(self._traced, self._value, x, part)
                if abs(own - plain) > largest:
                    name, largest = variable.name, abs(own - plain)
                    found = found._replace(found=own, expected=plain)
        problem = f"The slope along a change in {name} is {_contrast(found)}."
        return f"{problem}{self._where(wrong_slope, x, direction)}\n{_SLOPE_ADVICE}"

    def _where(self, check: Check, x: np.ndarray, direction: np.ndarray) -> str:
        """Quote the first line whose own terms fail the check, or else the model's first line."""
        model = self._density._model
        code = model._definition._function.__code__
        location = Location(code.co_filename, code.co_firstlineno)
        try:
            lines = list(terms_by_line(self._density, x.copy()))
        except Exception as error:
            if entry := blame(error, model):
                location = Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
            return f" A plain run raises {error!r}.\n{quote(location)}"
        with suppress(ModelError):
            for line, traced, plain in traced_lines(self._density, self._ad, x, lines):
                pair = _tolerant(traced, self._no_gradient), _tolerant(plain, math.nan)
                if check(*pair, x, direction):
                    return f"\n{quote(line)}"
        return f"\n{quote(location)}"


def _visits(positions: np.ndarray, density: FlatDensity) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield points, each with the way to another of its chain, but for the integers.

    The last draw comes first. Then come the extremes of some coordinates, where faults hide.
    """
    rng, (chains, draws, dim) = np.random.default_rng(0), positions.shape
    angles, continuous = density._angles.positions, len(density._layout.point)

    def rows() -> Iterator[int]:
        yield chains * draws - 1
        for axis in rng.permutation(dim)[: MOST_POINTS // 3]:
            yield from (int(positions[..., axis].argmin()), int(positions[..., axis].argmax()))
        yield from rng.permutation(chains * draws)[:MOST_POINTS].tolist()

    seen: set[int] = set()
    for row in rows():
        if row not in seen and len(seen) < MOST_POINTS:
            seen.add(row)
            chain, draw = divmod(row, draws)
            x = positions[chain, draw]
            direction = positions[chain, (draw + draws // 2) % draws] - x
            guess = 0.1 * rng.standard_normal(dim)  # for a chain that has not moved
            direction = np.where(direction == 0, guess, direction)
            direction[angles] = wrapped(direction[angles])
            direction[continuous:] = 0
            yield x, direction


def _wrong_density(
    traced: Gradient, plain: Evaluation, x: np.ndarray, direction: np.ndarray
) -> Mismatch | None:
    return wrong_value(partial(_usable, traced), plain, x, direction)


def _no_gradient(traced: Gradient, x: np.ndarray) -> bool:
    return not np.isfinite(traced(x)[1]).all()


def _usable(traced: Gradient, x: np.ndarray) -> float:
    """Return the value, or NaN if the gradient is not finite: a fit rejects such a point too."""
    value, gradient = traced(x)
    return value if not math.isfinite(value) or np.isfinite(gradient).all() else math.nan


def _tolerant(f: Evaluation, failure: Any) -> Evaluation:
    """Return `f` with a memory of its last few results, and `failure` in place of an exception.

    Beside a fit's path the model may raise anything, and that must not cost the fit.
    """

    @lru_cache(maxsize=4)
    def at(point: bytes) -> Any:
        try:
            return f(np.frombuffer(point).copy())
        except Exception:
            return failure

    return lambda x: at(x.tobytes())


def _contrast(mismatch: Mismatch) -> str:
    return f"{mismatch.found:.8g}, but {mismatch.expected:.8g} in plain NumPy"
