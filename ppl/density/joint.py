"""The log density of continuous and discrete latents together, which needs no gradient."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, cycle, islice, repeat
from typing import Any

import numpy as np

from ppl.backends.verification import disagreement
from ppl.compiler import Computation, RowMap, compiling, new_skim
from ppl.density.angles import Winding
from ppl.density.constrained import rejecting_nan
from ppl.density.flat import FlatDensity
from ppl.density.integers import Impossible, Joint, JointChoice, Places
from ppl.errors import ModelError
from ppl.language.checking.exceptions import as_model_error, is_numerical
from ppl.language.model import Model
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import NEAR_ORIGIN, Bounds, Unconstrained, Values
from ppl.language.varinfo import VarInfo
from ppl.primitives.graph import Graph
from ppl.tracing.array import Numbers
from ppl.tracing.runs import CannotCompile

# Where starts are tried. The later ones serve a latent count that must exceed the data.
_FIRST_STARTS, _LATER_REGIONS = 25, (None, (0, 3), (0, 5), (0, 8))
_START_ATTEMPTS = 100


class JointDensity(FlatDensity):
    """A model's log density on vectors of `split` unconstrained numbers and then the integers.

    The integers are run-time inputs of one `computation`, whose first output is the density.
    Plain runs take its place unless it `compiles`, or if an `obstacle` prevents that.
    """

    def __init__(
        self, model: Model, varinfo: VarInfo, compiles: bool = True, winds: bool | Winding = True
    ) -> None:
        super().__init__(model, varinfo)
        self.places = Places(self._layout)
        self.split = len(self._layout.point)
        self.dim = self.split + self.places.size
        self.example = np.concatenate([self._layout.point, self.places.example()])
        if isinstance(winds, Winding):
            self._angles = winds
        elif winds:
            self._wind(self.example)
        self.example = self._angles.place(self.example)
        self.computation: Computation | None = None
        self.obstacle: ModelError | None = None
        choice = partial(JointChoice, self.places, np.random.default_rng(0), NEAR_ORIGIN)
        new_skim().run(lambda: self._execute(choice()))  # This checks the supports.
        try:
            if compiles:
                with compiling():
                    self._record()
        except ModelError as error:
            self.computation, self.obstacle = None, error
        if self.computation is None:
            self._density = self._plain(slice(0, 1))

    @property
    def graph(self) -> Graph | None:
        return None if self.computation is None else self.computation.graph

    def evaluate(self, x: Any, integers: Any) -> tuple[Numbers, list[Numbers]]:
        """Return the density at plain or traced values, in the form that a backend takes."""
        return rejecting_nan(self._results(x, integers, everything=False)[0]), []

    def parts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the continuous coordinates and the integers of a point, or of rows of points."""
        return points[..., : self.split], points[..., self.split :].astype(np.int64)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at each row. Whatever is not finite rules the point out."""
        return self._density(points[:, : self.split], points[:, self.split :])[0]

    def bounds(self, point: np.ndarray) -> Sequence[np.ndarray]:
        """Return the least and the greatest value of each integer, given the other latents."""
        return [rows[0] for rows in self._bounds(*self.parts(point[None]))]

    def beside(self, point: np.ndarray, span: slice, step: int) -> float:
        """Return the log density with these integers moved a step, or 0 if there is none there."""
        moved = self._stepped(point, span, step)
        try:
            value = float(self.at(moved[None])[0])
        except Exception:  # No chain need ever come here, so the model may fail.
            return 0.0
        return value if np.isfinite(value) else 0.0

    def _stepped(self, point: np.ndarray, span: slice, step: int) -> np.ndarray:
        moved = point.copy()
        integers, (lower, upper) = moved[self.split :], self.bounds(point)
        integers[span] = np.clip(integers + step, lower, upper)[span]
        return moved

    def _beside(self, x: np.ndarray, direction: np.ndarray) -> list[np.ndarray]:
        steps = [self._stepped(x, span, i) for span in self.places.spans.values() for i in (-1, 1)]
        return [*steps, *super()._beside(x, direction)]

    def starts(
        self, values: Mapping[str, Any] | None, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield points with these constrained values, and random ones for the rest."""
        given = Values(self._layout, values, partial=True) if values else None
        regions = chain(repeat(NEAR_ORIGIN, _FIRST_STARTS), cycle(_LATER_REGIONS))
        errors = []
        for region in islice(regions, _START_ATTEMPTS):
            try:
                yield self._choose(given, rng, region)
            except ModelError as error:  # A given value's support may depend on the random ones.
                errors.append(error)
        if len(errors) == _START_ATTEMPTS:
            raise errors[0]

    def _choose(
        self, given: Values | None, rng: np.random.Generator, region: Bounds | None
    ) -> np.ndarray:
        source = JointChoice(self.places, rng, region, given)
        if self._execute(source) is None:
            return np.concatenate([np.full(self.split, np.nan), self.example[self.split :]])
        continuous = self._angles.place(self._layout.flatten(source.coordinates))
        return np.concatenate([continuous, self.places.flatten(source.integers)])

    def _execute(self, source: Any) -> ModelRun | None:
        """Run the model, or return None if it has no density at the source's values."""
        run = ModelRun(self._layout, source)
        try:
            run.execute(self._model)
        except Exception as error:
            if isinstance(error, Impossible) or is_numerical(error):
                return None
            if isinstance(error, IndexError) and (restated := as_model_error(error, self._model)):
                raise restated from error
            raise
        return run

    def _results(self, x: Any, integers: Any, everything: bool = True) -> list[Any]:
        """Return the density, the integers' two bounds, and the variables for the trace."""
        source = self._angles.read(lambda x: self._joined(x, integers, strict=True), x)
        run = self._execute(source)
        if run is None:
            return [-np.inf, integers, integers, *(np.full(v.shape, np.nan) for v in self._outputs)]
        with np.errstate(all="ignore"):
            density = self._total(run, source)
        if not everything:
            return [density]
        return [density, *source.bounds(), *map(run.value_of, self._outputs)]

    def _record(self) -> None:
        x, integers = self.parts(self.example)
        self.computation = Computation.of(self._results, [x, integers])
        self._density = self._program(slice(0, 1))

        def compiled(x: np.ndarray) -> float:
            return self._density(x[None], integers[None])[0][0]

        if found := disagreement(self.evaluate, compiled(x), x, [integers], compiled):
            raise CannotCompile(found.description)

    def _program(self, which: slice) -> RowMap:
        """Return the map from rows of coordinates and of integers to some of the results."""
        return self._plain(which) if self.computation is None else self.computation[which].map()

    def _plain(self, which: slice) -> RowMap:
        def program(xs: np.ndarray, integers: np.ndarray) -> list[np.ndarray]:
            rows = zip(xs.copy(), integers.astype(np.int64), strict=True)
            results = [self._results(*row, everything=which.stop != 1)[which] for row in rows]
            return [np.array(column) for column in zip(*results, strict=True)]

        return program

    @cached_property
    def _bounds(self) -> RowMap:
        return self._program(slice(1, 3))

    @cached_property
    def _variables(self) -> RowMap:
        return self._program(slice(3, None))

    def _source(self, x: Any) -> Joint:
        return self._joined(*self.parts(x), strict=False)

    def _joined(self, x: Any, integers: Any, strict: bool) -> Joint:
        return Joint(Unconstrained(x), integers, self.places, strict)

    def _evaluate(self, x: np.ndarray) -> tuple[float, list[Any]]:
        density, _, _, *variables = self._results(*self.parts(x))
        return density, variables

    def _map(self, xs: np.ndarray) -> list[np.ndarray]:
        return self._variables(*self.parts(xs))

    def _other_points(self) -> Iterator[np.ndarray]:
        points = islice(self.starts(None, np.random.default_rng(0)), 10)
        return (point for point in points if np.isfinite(self.evaluate(*self.parts(point))[0]))
