"""What a model declares: its variables, their statements, and their place in a flat vector."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location
from ppl.language.data.arrays import as_numbers, stack
from ppl.language.data.axes import Axes, Axis
from ppl.language.data.coding import Coding, Recoder
from ppl.language.data.overrides import Override
from ppl.language.messages import element, first_position
from ppl.language.running.alike import Alike, Statements
from ppl.primitives.structure import positions

Shape = tuple[int, ...]

# The role of an entry. Where the entries of one event differ, the event takes the greatest.
LEFT_OUT = 0  # Missing, and discrete or with point masses.
FIXED = 1
LATENT = 2  # Missing and continuous, too.
OBSERVED = 3
RECORDED = 4  # By `deterministic`.
MIXED = 5  # Of a statement whose entries differ.


@dataclass(slots=True, eq=False)
class Statement:
    """One execution of a statement: a whole variable, or the part that `cells` lists."""

    variable: "Variable"
    location: Location
    order: int
    shape: Shape
    #: Positions in the flattened variable; None for the whole.
    cells: Any = None
    role: int = LATENT
    #: The role of each entry, unless all are latent, all observed or all recorded.
    roles: Any = None
    reads_data: bool = False
    #: Values from `condition` and `fix`, and the entries that they cover.
    given: Any = None
    covered: Any = None
    #: Whether all of it is data, some of which is left out only for a refit.
    is_held_out: bool = False
    #: For latent entries: the unconstrained shape, the entries of it that are free (None for
    #: all), and where those lie in the flat vector.
    unconstrained_shape: Shape = ()
    free: Any = None
    size: int = 0
    start: Any = 0
    #: In a loop that is traced once, those that it stands for. Its cells and start are tables.
    members: Alike | None = None
    #: Its place among the statements of its variable.
    number: int = 0

    def known(self, data: Any) -> Any:
        """Return the data, overlaid with what is given."""
        if self.given is None:
            return as_numbers(data)
        if not self.reads_data or self.covered.all():
            return self.given
        return np.where(self.covered, self.given, as_numbers(data))

    def event_roles(self, event_ndim: int) -> Any:
        return np.max(self.roles, axis=tuple(range(-event_ndim, 0)))

    def known_parts(self, event_ndim: int) -> np.ndarray | None:
        """Mark the observed entries, if some event is observed only in part."""
        if self.roles is None or not event_ndim:
            return None
        known, axes = self.roles == OBSERVED, tuple(range(-event_ndim, 0))
        return known if np.any(known.any(axes) != known.all(axes)) else None

    def label(self, position: Shape = ()) -> str:
        """Name the entry or event at `position` in this statement by its place in the variable."""
        variable = self.variable
        if self.cells is None:
            return element(variable.name, position)
        cells = np.asarray(self.cells)[position]
        if cells.size == np.prod(variable.shape) > 1:
            return variable.name
        axes = np.unravel_index(cells.ravel(), variable.shape)
        parts = [_span(axis, size) for axis, size in zip(axes, variable.shape, strict=True)]
        return f"{variable.name}[{', '.join(parts)}]"


def _span(indexes: np.ndarray, size: int) -> str:
    low, high = indexes.min(initial=size), indexes.max(initial=0)
    if low == high:
        return str(low)
    return ":" if high - low + 1 == size else f"{low}:{high + 1}"


@dataclass(eq=False)
class Variable:
    """All that is declared under one name."""

    name: str
    location: Location
    #: That of its first statement; None for a deterministic.
    distribution: Distribution | None
    shape: Shape = ()
    dtype: Any = None
    statements: Statements = field(default_factory=Statements)
    #: Whether it comes of `observe`, whose statements are counted rather than indexed.
    is_call: bool = False
    #: The roles that any entry has.
    roles: set[int] = field(default_factory=set)
    #: Whether any entry is data, even if all of that is missing.
    has_data: bool = False
    #: Whether its data is no argument as it was passed, and so might depend on parameters.
    is_computed: bool = False
    #: Whether it is an argument that was left as None.
    is_open: bool = False
    #: The labels that pandas gave the rows of its data.
    labels: np.ndarray | None = None
    #: What is known of each of its axes, or nothing.
    axes: Axes = ()
    #: Entries that no statement declares, and that hold no number either.
    blank: Any = None
    #: Its value at the point where the model was discovered, and its data with NaN if unobserved.
    value: Any = None
    data: Any = None
    span: slice | None = None

    @property
    def is_one_vector(self) -> bool:
        """Whether it is one draw of a vector, as a Gaussian process or a whole series is."""
        event = self.distribution and self.distribution.event_shape
        return len(self.shape) == 1 and self.shape == event and list(self.statements) == [()]

    def assemble(self, values: dict[Statement, Any], holder: Any) -> Any:
        """Return one array of its statements' values, and of `holder`'s where none declares one."""
        statements = list(self.statements.values())
        if statements[0].cells is None:
            return values[statements[0]]
        scalars = [s for s in statements if not s.shape]
        arrays = [s for s in statements if s.shape]
        parts = [stack([values[s] for s in scalars])] if scalars else []
        parts += [np.reshape(values[s], -1) for s in arrays]
        cells = np.concatenate(
            [np.array([s.cells for s in scalars], int), *(s.cells.ravel() for s in arrays)]
        )
        size = int(np.prod(self.shape))
        order = np.arange(size) + len(cells)
        order[cells] = np.arange(len(cells))
        if len(cells) < size:
            rest = np.reshape(as_numbers(holder), -1)
            parts.append(rest if self.blank is None else np.where(self.blank, np.nan, rest))
        flat = np.concatenate(parts) if len(parts) > 1 else parts[0]
        in_order = len(cells) == size and np.array_equal(order, np.arange(size))
        return np.reshape(flat if in_order else flat[order], self.shape)

    def join_calls(self) -> None:
        """Make one array of the calls of `observe` on one line: stacked, or else end to end."""
        singles, skimmed = self.statements.singles.values(), self.statements.skimmed
        shapes = {statement.shape for statement in self.statements.examples()}
        if (count := len(self.statements)) == 1:
            self.shape = shapes.pop()
            return
        sizes = np.zeros(count, int)
        sizes[[s.number for s in singles]] = [math.prod(s.shape) for s in singles]
        for alike in skimmed:
            sizes[alike.number] = math.prod(alike.first.shape)
        starts, within = np.cumsum(sizes) - sizes, {shape: positions(shape) for shape in shapes}
        for statement in singles:
            statement.cells = starts[statement.number] + within[statement.shape]
        for alike in skimmed:
            alike.cells = np.add.outer(starts[alike.number], within[alike.first.shape])
        self.shape = (count, *shapes.pop()) if len(shapes) == 1 else (int(sizes.sum()),)

    def entry_roles(self) -> np.ndarray:
        """Return the role of each entry, or -1 where no statement declares it."""
        roles = np.full(int(np.prod(self.shape)), -1, np.int8)
        parts = [(statement, statement.cells) for statement in self.statements.singles.values()]
        for statement, cells in parts + [(x.first, x.cells) for x in self.statements.skimmed]:
            role = statement.role if statement.roles is None else statement.roles
            if cells is None:
                return np.broadcast_to(role, self.shape)
            roles[cells] = role
        return roles.reshape(self.shape)

    def first(self, role: int) -> str:
        """Name the first entry that has `role`."""
        return element(self.name, first_position(self.entry_roles() == role))

    def typed(self, value: Any) -> np.ndarray:
        """Return plain values in this variable's dtype, where that loses nothing."""
        value = np.asarray(value)
        with np.errstate(invalid="ignore"):
            cast = value.astype(self.dtype, copy=False)
        return cast if cast is value or np.array_equal(cast, value) else value


@dataclass
class Layout:
    """The variables of a model in order of declaration, which every later run must repeat."""

    variables: dict[str, Variable] = field(default_factory=dict)
    #: The names of the unnamed observations, by submodel prefix and line.
    unnamed: dict[tuple[str, Location], str] = field(default_factory=dict)
    #: The line of each factor.
    factors: dict[Location, str] = field(default_factory=dict)
    #: Whether the model writes into its arguments, and so needs copies; and those that it changed.
    copies: bool = False
    written: set[str] = field(default_factory=set)
    #: What gives its data the codes and order of a fit, and what a fit of it would then record.
    recoder: Recoder = field(default_factory=Recoder)
    coding: Callable[[], Coding] = Coding
    #: What a refit has changed in its observations.
    overrides: Mapping[str, Override] = field(default_factory=dict)
    #: Every labelled axis of its data.
    axes: list[Axis] = field(default_factory=list)
    #: The warning for each problem that a run has met.
    warnings: dict[str, str] = field(default_factory=dict)
    #: How many statements each run must execute.
    required: int = 0
    #: The flat point at which the model was discovered.
    point: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def having(self, *roles: int) -> list[Variable]:
        """Return the variables with an entry in any of `roles`."""
        return [v for v in self.variables.values() if not v.roles.isdisjoint(roles)]

    def place(self) -> None:
        """Give each continuous latent one stretch of the flat vector, in order of its entries."""
        end = 0
        for variable in self.having(LATENT):
            start, end = end, _place(variable.statements, end)
            variable.span = slice(start, end) if end > start else None
        self.point = np.zeros(end)

    def flatten(self, coordinates: dict[Statement, Any]) -> np.ndarray:
        """Return the flat vector that holds each statement's free unconstrained values."""
        point = np.zeros(len(self.point))
        for statement, values in coordinates.items():
            if members := statement.members:
                point[np.add.outer(members.start, np.arange(statement.size))] = values
            else:
                point[statement.start : statement.start + statement.size] = np.ravel(values)
        return point


def _place(statements: Statements, start: int) -> int:
    """Set where each statement starts in the flat vector, and return where the last one ends."""
    singles = [s for s in statements.singles.values() if s.size]
    skimmed = [alike for alike in statements.skimmed if alike.first.size]
    if len(singles) < 2 and not skimmed:
        for statement in singles:
            statement.start, start = start, start + statement.size
        return start
    firsts, sizes = np.zeros((2, len(statements)), int)
    numbers = [s.number for s in singles]
    firsts[numbers] = [s.cells.flat[0] if s.shape else s.cells for s in singles]
    sizes[numbers] = [s.size for s in singles]
    for alike in skimmed:
        firsts[alike.number] = alike.cells.reshape(len(alike), -1)[:, 0]
        sizes[alike.number] = alike.first.size
    order = np.argsort(firsts, kind="stable")
    starts = np.empty_like(sizes)
    starts[order] = start + np.cumsum(sizes[order]) - sizes[order]
    for statement in singles:
        statement.start = int(starts[statement.number])
    for alike in skimmed:
        alike.start = starts[alike.number]
    return start + int(sizes.sum())


def is_smooth(distribution: Distribution) -> bool:
    """Tell whether unconstrained numbers map onto the support: no value has a mass of its own."""
    support = distribution.support
    try:
        return not support.discrete and support.bijector is not None
    except TypeError:
        return False


def statement_key(keys: tuple[Any, ...]) -> Hashable:
    """Return something hashable that stands for a sequence of indexes."""
    try:
        hash(keys)
    except TypeError:
        return tuple(map(_hashable, keys))
    return keys


def _hashable(key: Any) -> Hashable:
    if isinstance(key, tuple):
        return tuple(map(_hashable, key))
    if isinstance(key, slice):
        return ":", key.start, key.stop, key.step
    return np.asarray(key).tobytes() if np.ndim(key) else key
