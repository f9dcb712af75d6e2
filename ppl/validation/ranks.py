"""Ranks that should be uniform: the test of Säilynoja, Bürkner and Vehtari (2022), and its plot."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import optimize, stats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The distribution of the ranks is compared with the uniform one at these fractions.
_POINTS = np.arange(1, 20) / 20
_LEVEL = 0.05
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` found."""

    #: A row for each simulation and a column for each element: where the true value fell among
    #: the posterior draws, from 0 to 1.
    ranks: pd.DataFrame

    @cached_property
    def p_values(self) -> pd.Series:
        """For each element, the chance of ranks at least as uneven if the fits are right."""
        count, below = len(self.ranks), self._below(self.ranks)
        tails = np.minimum(
            stats.binom.cdf(below, count, _POINTS), stats.binom.sf(below - 1, count, _POINTS)
        )
        chances = [_chance_of_leaving(count, tail) for tail in tails.min(axis=1)]
        return pd.Series(chances, self.ranks.columns, name="p")

    @property
    def passed(self) -> bool:
        """Whether no element fails at the 5% level, allowing for how many there are."""
        return bool(self.p_values.min() * len(self.p_values) >= _LEVEL)

    def __repr__(self) -> str:
        verdict = "no sign of a fault" if self.passed else "the ranks are NOT uniform"
        lowest = self.p_values.nsmallest(_MOST_SHOWN).to_string(float_format="{:.2g}".format)
        return f"Calibration over {len(self.ranks)} simulations: {verdict}.\nLowest p:\n{lowest}"

    def plot(self) -> "Figure":
        """Draw, for up to 12 of the worst elements, how far their ranks are from uniform."""
        import matplotlib.pyplot as plt

        shown = self.ranks.columns[np.sort(np.argsort(self.p_values.to_numpy())[:_MOST_SHOWN])]
        count, columns = len(self.ranks), min(4, len(shown))
        rows = math.ceil(len(shown) / columns)
        size = 0.8 + 2.6 * columns, 0.8 + 2 * rows
        figure, grid = plt.subplots(
            rows, columns, figsize=size, sharey=True, squeeze=False, layout="constrained"
        )
        x = np.r_[0, _POINTS, 1]
        tail = np.exp(
            optimize.brentq(lambda t: _chance_of_leaving(count, np.exp(t)) - _LEVEL, -20, -1)
        )
        band = [np.r_[0, edge / count, 1] - x for edge in _band(count, tail)]
        for axes, name, below in zip(
            grid.flat, shown, self._below(self.ranks[shown]), strict=False
        ):
            axes.fill_between(x, *band, color="0.88")
            is_outside = self.p_values[name] < _LEVEL
            axes.plot(x, np.r_[0, below / count, 1] - x, color="C3" if is_outside else "C0")
            axes.set_title(f"{name}  (p = {self.p_values[name]:.2g})", size=10, parse_math=False)
        for axes in grid.flat[len(shown) :]:
            axes.remove()
        figure.supxlabel("Rank of the true value, with a 95% band", size=10)
        figure.supylabel("ECDF less uniform", size=10)
        return figure

    @staticmethod
    def _below(ranks: pd.DataFrame) -> np.ndarray:
        return np.count_nonzero(ranks.to_numpy()[..., None] <= _POINTS, axis=0)


def _band(count: int, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the most ranks below each point whose tails are larger than `tail`."""
    least = stats.binom.ppf(min(tail * (1 + 1e-9), 1), count, _POINTS)
    return least, count - least[::-1]


@cache
def _chance_of_leaving(count: int, tail: float) -> float:
    """Return the chance that uniform ranks leave the band anywhere.

    The counts between the points are independent Poisson ones, given that they add up to `count`.
    """
    totals = np.arange(count + 1)
    step = stats.poisson.pmf(totals, count / (len(_POINTS) + 1))
    inside = step
    for least, most in zip(*_band(count, tail), strict=True):
        inside = np.convolve(inside * ((least <= totals) & (totals <= most)), step)[: count + 1]
    return max(1 - inside[count] / stats.poisson.pmf(count, count), tail)
