"""Which elements of a model's flat vector could have a form."""

from collections.abc import Collection
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.backends import Differentiator
from ppl.backends.compiled import Compiled
from ppl.centring.families import Correlated, Independent, placement
from ppl.density.marginal import Marginal
from ppl.density.unconstrained import WindingDensity
from ppl.errors import Location
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, Statement
from ppl.language.running.sources import Unconstrained
from ppl.language.varinfo import VarInfo
from ppl.tracing.array import is_live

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
        self.sites: set[Site] = set()
        super().__init__(m, ad, varinfo, winds, marginal)
        is_compiled = isinstance(self._prepared, Compiled)
        if not is_compiled:  # Nothing has traced it yet.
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

    def _source(self, x: Any) -> Unconstrained:
        return _Noting(x, self.sites) if is_live(x) else Unconstrained(x)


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


def _has_live_parameter(distribution: Distribution) -> bool:
    return is_live(vars(distribution)) or any(map(_has_live_parameter, distribution._parts()))


def _is_standard(distribution: Distribution | None) -> bool:
    found = distribution and placement(distribution)
    return isinstance(found, Independent) and bool(
        np.all(found.loc == 0) & np.all(found.scale == 1)
    )
