"""Which elements of a model's flat vector could have a form."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.backends import Differentiator
from ppl.backends.compiled import Compiled
from ppl.centring.families import Correlated, Independent, placement
from ppl.density.integers import Joint
from ppl.density.joint import JointDensity
from ppl.density.marginal import Marginal
from ppl.density.unconstrained import WindingDensity
from ppl.errors import Location
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, Statement
from ppl.language.running.sources import Unconstrained
from ppl.language.varinfo import VarInfo
from ppl.primitives.core import Array
from ppl.primitives.graph import Graph, ancestors
from ppl.tracing.array import is_live, lift
from ppl.tracing.control.effects import add_up
from ppl.tracing.runs import state

# A variable's name, and a line that declares it.
Site = tuple[str, Location]


class HierarchicalDensity(WindingDensity):
    """The density as written. Tracing it finds the `sites` that other latents shift or scale.

    `is_centred` marks their elements, and `is_standard` those of arrays with loc 0 and scale 1.
    """

    def __init__(
        self,
        m: Model,
        ad: Differentiator,
        varinfo: VarInfo,
        winds: bool,
        marginal: Marginal | None = None,
    ) -> None:
        joint = marginal and marginal.joint
        self.sites: set[Site] = joint.sites if isinstance(joint, HierarchicalJoint) else set()
        super().__init__(m, ad, varinfo, winds, marginal)
        is_compiled = self._prepared.native is not None
        if not (is_compiled or marginal):  # One traced run fills in `sites`.
            self._prepared(self._layout.point)
        self.is_centred, self.is_standard = np.zeros((2, self.dim), bool)
        names = {name for name, _ in self.sites}
        for variable in self._layout.having(LATENT):
            if variable.name in names:
                for statement in variable.statements.values():
                    span = slice(statement.start, statement.start + statement.size)
                    self.is_centred[span] = is_at(statement, self.sites)
            elif is_compiled and variable.span and variable.shape:
                self.is_standard[variable.span] = _is_standard(variable.distribution)

    @cached_property
    def graph(self) -> Graph | None:
        """The density if it is compiled, with any integers held at some values."""
        if self._marginal and self._prepared.native and (joint := self._marginal.joint).computation:
            x, integers = joint.parts(joint.example)
            return joint.computation[:1].after(lambda x: [x, integers * 1.0], [x]).graph
        return self._prepared._computation.graph if isinstance(self._prepared, Compiled) else None

    def value_after(self, source: Unconstrained, point: Any) -> Any:
        """Run the model on a source that thereby fills in `point`, and return the density there."""
        if not self._marginal:
            return self._score(source)[0]
        joint = self._marginal.joint
        if state.run:  # Arrays of integers must take writes in a loop that is traced once.
            state.run.follows_integers = state.run.rolls
        self._score(Joint(source, joint.parts(joint.example)[1], joint.places, strict=False))
        return self._value(point)

    def _source(self, x: Any) -> Unconstrained:
        return _Noting(x, self.sites) if is_live(x) else Unconstrained(x)


class HierarchicalJoint(JointDensity):
    """Recording it finds the `sites` whose priors no integer changes. The others get no forms."""

    def _record(self) -> None:
        super()._record()
        source, integers = vars(self).pop("_noting")
        self.sites = {s for s, terms in source.priors.items() if integers not in ancestors(terms)}

    def _joined(self, x: Any, integers: Any, strict: bool) -> Joint:
        if not is_live(integers) or self.computation is not None:
            return super()._joined(x, integers, strict)
        self._noting = _NotingPriors(x), lift(integers)
        return Joint(self._noting[0], integers, self.places, strict)


def is_at(statement: Statement, sites: Collection[Site]) -> bool:
    """Tell whether a statement is at one of the sites, with every entry of it free."""
    return statement.free is None and (statement.variable.name, statement.location) in sites


class _Noting(Unconstrained):
    def __init__(self, point: Any, sites: set[Site]) -> None:
        super().__init__(point)
        self._sites = sites

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        site = statement.variable.name, statement.location
        if site not in self._sites and _has_live_parameter(distribution):
            found = placement(distribution)
            # A form factorises a matrix for each gradient, which a known covariance does not need.
            if is_live(found.scale if isinstance(found, Correlated) else found):
                self._sites.add(site)
        return super().take(statement, distribution)


class _NotingPriors(_Noting):
    """Also keeps the log `priors` at each site, and the tests under which they are declared."""

    def __init__(self, point: Any) -> None:
        super().__init__(point, set())
        self.priors: dict[Site, list[Array]] = defaultdict(list)

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        value = super().take(statement, distribution)
        if (site := (statement.variable.name, statement.location)) in self._sites:
            add_up(np.sum(distribution.logpdf(value)), lambda x: self.priors[site].append(lift(x)))
        return value


def _has_live_parameter(distribution: Distribution) -> bool:
    return is_live(vars(distribution)) or any(map(_has_live_parameter, distribution._parts()))


def _is_standard(distribution: Distribution | None) -> bool:
    found = distribution and placement(distribution)
    return isinstance(found, Independent) and bool(
        np.all(found.loc == 0) & np.all(found.scale == 1)
    )
