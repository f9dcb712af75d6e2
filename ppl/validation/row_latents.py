"""Integrate out the continuous latents that belong to one row, such as its own random effect.

Without its row, such a latent is known only by its prior. Averaging the row's likelihood over a few
thousand draws of it is then far too noisy, and reweighting the fitted draws fails outright.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from ppl.language.running.layout import LATENT, OBSERVED, Variable
from ppl.workflow.likelihood import Scores
from ppl.workflow.scoring import Key, Scorer

# For each term, the element of a latent that it depends on.
Owners = dict[Key, np.ndarray]
_NONE, _SEVERAL = -1, -2
_PROBED_DRAWS = 4
# The trapezoid rule in t, for a value sinh(t) widths from the mode. It reaches heavy tails too.
_STEP = 0.3
_NODES = _STEP * np.arange(-14, 15)
_TOLERANCE = 0.02


def integrated(
    scores: Scores, name: str, terms: np.ndarray, wanted: np.ndarray, needed: np.ndarray
) -> np.ndarray:
    """Return the flat `terms` of `name`, each `wanted` one with its own latent integrated out.

    A latent is left alone unless some `needed` row has it. A row whose integral fails is kept.
    """
    target, left = (OBSERVED, name), wanted.copy()
    terms = terms.copy()
    if name in scores.split:
        return terms
    for variable, owners in _owners(scores).items():
        own = owners[target]
        sharing = np.bincount(own[own >= 0], minlength=own.max(initial=0) + 1)
        rows = np.flatnonzero(left & (own >= 0) & (sharing[np.maximum(own, 0)] == 1))
        if len(rows) and needed[rows].any():
            with np.errstate(all="ignore"):
                found = Integrand(scores, variable, owners, own[rows]).predictive(target)
            is_sound = np.isfinite(found).all(axis=0)
            terms[:, rows[is_sound]] = found[:, is_sound]
            left[rows[is_sound]] = False
    return terms


def _owners(scores: Scores) -> dict[Variable, Owners]:
    """Find the latents of which no term reads more than one element, the latest first.

    Each pair of probes changes the elements whose number has one bit set, and then the others. So
    the probes that change a term spell out the number of its element.
    """
    variables = [
        variable
        for variable in reversed(scores.layout.having(LATENT))
        if variable.roles == {LATENT} and not variable.has_data and np.size(variable.value) > 1
        if variable.distribution and not variable.distribution.event_shape and variable.span
    ]
    if not variables:
        return {}
    bits = {v: (np.size(v.value) - 1).bit_length() for v in variables}
    draws = np.linspace(0, scores.fit.count - 1, _PROBED_DRAWS).astype(int)
    count = (1 + 2 * sum(bits.values())) * len(draws)
    probes = {
        name: np.resize(rows[draws], (count, *rows.shape[1:])) for name, rows in scores.rows.items()
    }
    places, start = {}, 1
    for variable, width in bits.items():
        places[variable] = slice(start, start + 2 * width)
        start += 2 * width
        rows = scores.rows[variable.name].reshape(scores.fit.count, -1)
        has_bit = ((np.arange(rows.shape[1]) >> np.arange(width)[:, None]) & 1) == 1
        changes = np.concatenate([has_bit, ~has_bit])[:, None]
        flat = probes[variable.name].reshape(-1, len(draws), rows.shape[1])
        flat[places[variable]] = np.where(changes, _others(rows, draws), rows[draws])
    changed: dict[Key, Any] = {}
    for key, terms in _scorer(scores, probes, count)().items():
        terms = terms.reshape(count // len(draws), len(draws), -1)
        changed[key] = _differ(terms, terms[0]).any(axis=1)
    found = {v: {key: _spelled(x[places[v]]) for key, x in changed.items()} for v in variables}
    return {v: own for v, own in found.items() if not any(_SEVERAL in x for x in own.values())}


def _others(rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return values that differ from those of some draws, and that some draw has."""
    low, high = rows.min(0), rows.max(0)
    return np.where(rows[draws] == low, high, low)


def _spelled(changed: np.ndarray) -> np.ndarray:
    """Return the element that each term depends on, from the probes that changed the term."""
    with_bit, without = np.split(changed, 2)
    number = 2 ** np.arange(len(with_bit)) @ with_bit
    return np.select([(with_bit != without).all(0), changed.any(0)], [number, _SEVERAL], _NONE)


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ~np.isclose(first, second, rtol=1e-12, atol=0, equal_nan=True)


def _scorer(scores: Scores, rows: dict[str, np.ndarray], count: int) -> Scorer:
    return Scorer(scores.model, scores.layout, rows, count, (LATENT, OBSERVED), {})


class Integrand:
    """The terms that depend on each of some `elements` of a latent, at every draw of the rest."""

    def __init__(
        self, scores: Scores, variable: Variable, owners: Owners, elements: np.ndarray
    ) -> None:
        assert variable.distribution
        self._support, self._elements = variable.distribution.support, elements
        values = np.array(scores.rows[variable.name], order="C")
        self._scorer = _scorer(scores, scores.rows | {variable.name: values}, len(values))
        self._values = values.reshape(len(values), -1)
        self._draws = self._values[:, elements]
        self._sums = {}
        for key, own in owners.items():
            terms = np.flatnonzero(np.isin(own, elements))
            shape = len(own), self._values.shape[1]
            adder = sparse.csc_array((np.ones(len(terms)), (terms, own[terms])), shape)
            self._sums[key] = adder[:, elements]

    def predictive(self, target: Key) -> np.ndarray:
        """Return the log density of each element's `target` term, given all others; or NaN."""
        if not self._is_separable():
            return np.full(self._draws.shape, np.nan)
        keys = [key for key, adder in self._sums.items() if adder.nnz]
        others = [key for key in keys if key != target]
        is_prior_alone = sum(self._sums[key].nnz for key in others) == len(self._elements)
        return self._integral(keys) - (0.0 if is_prior_alone else self._integral(others))

    def _terms(self, values: Any) -> dict[Key, np.ndarray]:
        self._values[:, self._elements] = values
        return {key: terms.reshape(len(terms), -1) for key, terms in self._scorer().items()}

    def _log(self, values: Any, keys: list[Key]) -> np.ndarray:
        terms = self._terms(values)
        total = sum(terms[key] @ self._sums[key] for key in keys)
        return np.where(np.isnan(total), -np.inf, total)

    def _is_separable(self) -> bool:
        """Check that no other term reads the elements at any draw. The probes tried only a few."""
        before, after = self._terms(self._draws), self._terms(self._draws[::-1])
        rest = {key: adder.sum(axis=1) == 0 for key, adder in self._sums.items()}
        return not any(_differ(before[k][:, x], after[k][:, x]).any() for k, x in rest.items())

    def _integral(self, keys: list[Key]) -> np.ndarray:
        start, forward = self._unconstrained()

        def log(u: np.ndarray) -> np.ndarray:
            value, jacobian = forward(u)
            return self._log(value, keys) + jacobian

        mode, width = _peak(log, start)
        halves = np.full((2, *start.shape), -np.inf)
        for number, t in enumerate(_NODES):
            term = log(mode + width * np.sinh(t)) + np.log(_STEP * width * np.cosh(t))
            halves[number % 2] = np.logaddexp(halves[number % 2], term)
        # The odd and the even nodes are two coarser rules, which must agree.
        error = np.abs(np.tanh((halves[0] - halves[1]) / 2)).mean(axis=0)
        return np.where(error < _TOLERANCE, np.logaddexp(*halves), np.nan)

    def _unconstrained(self) -> tuple[np.ndarray, Callable[[np.ndarray], tuple[Any, Any]]]:
        """Return the draws on the whole line, and the map back with its log Jacobian.

        Bounds other than 0 and 1 may move with parameters. The density is zero beyond those.
        """
        draws, support = self._draws, self._support
        if not (np.all(support.lower == 0) and np.all(draws > 0)):
            return draws, lambda u: (u, 0.0)
        if np.all(support.upper == 1) and np.all(draws < 1):
            return special.logit(draws), _from_logit
        return np.log(draws), lambda u: (np.exp(u), u)


def _from_logit(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return special.expit(u), special.log_expit(u) + special.log_expit(-u)


def _peak(log: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> tuple[Any, Any]:
    """Return the mode and the width of many densities at once, by Newton's method."""
    spread = start.std(axis=0)
    point = best = start
    width, highest = np.broadcast_to(spread, start.shape), np.full(start.shape, -np.inf)
    for _ in range(25):
        below, here, above = (log(point + side * width / 2) for side in (-1, 0, 1))
        slope, curvature = (above - below) / width, 4 * (2 * here - above - below) / width**2
        is_better = here > highest - 0.1
        best, highest = np.where(is_better, point, best), np.where(is_better, here, highest)
        found = np.where(curvature > 0, np.minimum(curvature**-0.5, 2 * width), 2 * width)
        found = np.where(is_better, np.where(np.isfinite(slope), found, width / 4), width)
        reach = 3 * np.maximum(spread, found)
        step = np.clip(np.nan_to_num(slope * found**2, posinf=0, neginf=0), -reach, reach)
        is_settled = is_better & (np.abs(step) < found / 2) & (np.abs(np.log(found / width)) < 0.5)
        point, width = np.where(is_better, point + step, (point + best) / 2), found
        if is_settled.mean(axis=0).min() > 0.99:
            break
    return np.where(is_better, point, best), width
