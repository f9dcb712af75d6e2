"""Turn the diagnostics of a run into advice that names the model's variables."""

from collections.abc import Iterator
from math import pi, prod, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ppl.traces.causes import Arrays, Background, find_cause, label_of
from ppl.traces.diagnostics import FEWEST_DRAWS, bfmi, worst_mixing

RHAT_LIMIT = 1.01
ESS_PER_CHAIN = 100
BFMI_LIMIT = 0.3
SATURATED_SHARE = 0.05
# The chance that noise alone singles out any element of a healthy run.
FALSE_ALARM_RATE = 0.01
MOST_NAMES = 5


class Symptom(NamedTuple):
    """Something that looks wrong, and what to try if no cause is found."""

    finding: str
    advice: str


def convergence_problems(
    draws: Arrays, stats: Arrays, background: Background | None = None
) -> list[str]:
    """Describe each symptom, and their cause if the draws show one; nothing for a healthy run.

    All arrays lead with (chain, draw). A check is skipped if the sampler lacks its statistic.
    """
    draws = {name: values for name, values in draws.items() if values.size}
    symptoms = [
        *_divergences(draws, stats),
        *_poor_mixing(draws),
        *_saturated_trees(stats),
        *_poor_energy(draws, stats),
    ]
    if symptoms and (cause := find_cause(draws, stats, background or Background())):
        return [*(symptom.finding for symptom in symptoms), cause]
    return [" ".join(symptom) for symptom in symptoms]


def _divergences(draws: Arrays, stats: Arrays) -> Iterator[Symptom]:
    diverging = stats.get("diverging")
    if diverging is None or not diverging.any():
        return
    count = int(diverging.sum())
    # Where the divergent draws sit in each marginal, from -1 (lowest) to 1 (highest).
    places = {}
    for name, values in draws.items():
        with np.errstate(all="ignore"):  # The draws of an improper posterior may be vast.
            middle = np.median(values[diverging].astype(float), axis=0)
        places[name] = (values < middle).mean(axis=(0, 1)) - (values > middle).mean(axis=(0, 1))
    clue = ""
    if places:
        label, place = _extreme(places)
        # By chance, the median of this many normal scores has a variance of pi / (2 * count).
        score = -NormalDist().inv_cdf(max(1 - abs(place), 1 / diverging.size) / 2)
        if score * sqrt(2 * count / pi) > _chance_deviate(draws):
            clue = f", mostly where {label} is {'small' if place < 0 else 'large'}"
    yield Symptom(
        f"{count} of {diverging.size} draws diverged{clue}, so the estimates may be biased.",
        "Take smaller steps, as with NUTS(target_accept=0.95).",
    )


def _poor_mixing(draws: Arrays) -> Iterator[Symptom]:
    if not draws:
        return
    chains, length = next(iter(draws.values())).shape[:2]
    if length < FEWEST_DRAWS:
        yield Symptom(f"Chains of {length} draws are too short to check.", "Ask for more draws.")
        return
    enough = ESS_PER_CHAIN * chains
    deviate = _chance_deviate(draws)
    high_rhats, low_sizes = [], []
    for name, (elements, (rhat, ess)) in worst_mixing(draws).items():
        values = draws[name]
        # A low ESS may be the very fault that R-hat shows, so it is no excuse. A high one is
        # no guide, because the spread of the draws mixes more slowly than their location.
        healthy_ess = np.minimum(np.maximum(ess, enough), chains * length / 3)
        high = rhat > np.maximum(RHAT_LIMIT, _chance_rhat(2 * chains, healthy_ess, deviate))
        if high.any():
            worst = np.argmax(np.where(high, rhat, 0))
            label = label_of(name, values.shape[2:], elements[worst])
            high_rhats.append((-rhat[worst], f"{label} ({rhat[worst]:.3g})"))
        if (ess < enough).any():
            worst = np.nanargmin(ess)
            label = label_of(name, values.shape[2:], elements[worst])
            low_sizes.append((ess[worst], f"{label} ({int(ess[worst])})"))
    if high_rhats:
        yield Symptom(
            f"R-hat is above {RHAT_LIMIT} for {_worst_first(high_rhats)}: the chains disagree.",
            "Try a longer warm-up and more draws.",
        )
    if low_sizes:
        yield Symptom(
            f"The effective sample size (ESS) is below {enough} for {_worst_first(low_sizes)}.",
            "Ask for more draws.",
        )


def _saturated_trees(stats: Arrays) -> Iterator[Symptom]:
    saturated = stats.get("reached_max_treedepth")
    if saturated is not None and saturated.mean() > SATURATED_SHARE:
        depth = int(stats["tree_depth"].max())
        yield Symptom(
            f"{saturated.mean():.0%} of the draws stopped at the maximum tree depth of {depth}.",
            f"Centre and scale the predictors, or try NUTS(max_depth={depth + 2}).",
        )


def _poor_energy(draws: Arrays, stats: Arrays) -> Iterator[Symptom]:
    energy = stats.get("energy")
    if energy is None or energy.shape[1] < FEWEST_DRAWS:
        return
    fractions = bfmi(energy)
    low = fractions < BFMI_LIMIT
    if not low.any():
        return
    clue = ""
    if draws:
        label, _ = _extreme({name: _correlation(energy, values) for name, values in draws.items()})
        clue = f", and the energy follows {label} most closely"
    yield Symptom(
        f"BFMI is below {BFMI_LIMIT} in {low.sum()} of {len(low)} chains "
        f"(least {fractions[low].min():.2f}){clue}: the sampler explores the tails slowly.",
        "Ask for more draws, or use priors with lighter tails.",
    )


def _chance_deviate(draws: Arrays) -> float:
    """Return the normal deviate that chance seldom exceeds in any of the elements."""
    elements = sum(prod(values.shape[2:]) for values in draws.values())
    return -NormalDist().inv_cdf(FALSE_ALARM_RATE / (2 * elements))


def _chance_rhat(halves: int, ess: np.ndarray, deviate: float) -> np.ndarray:
    """Return the R-hat that converged chains reach by chance, at the level of `deviate`.

    Among thousands of elements some always pass 1.01. The variance of the half chains' means is
    chi-squared, and Wilson and Hilferty's cube gives its quantile.
    """
    spread = 2 / (9 * (halves - 1))
    quantile = (1 - spread + deviate * sqrt(spread)) ** 3
    return np.sqrt(1 + quantile * halves / ess)


def _correlation(energy: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        standard = (energy - energy.mean()) / energy.std()
        return np.tensordot(standard, values, 2) / (energy.size * values.std(axis=(0, 1)))


def _extreme(scores: Arrays) -> tuple[str, float]:
    """Return the label and the score of the element whose score is furthest from zero."""
    sizes = {
        name: np.abs(np.nan_to_num(score, posinf=0, neginf=0)) for name, score in scores.items()
    }
    name = max(sizes, key=lambda name: sizes[name].max())
    position = sizes[name].argmax()
    return label_of(name, sizes[name].shape, position), float(np.ravel(scores[name])[position])


def _worst_first(entries: list[tuple[float, str]]) -> str:
    text = ", ".join(label for _, label in sorted(entries)[:MOST_NAMES])
    return text + (f" and {len(entries) - MOST_NAMES} more" if len(entries) > MOST_NAMES else "")
