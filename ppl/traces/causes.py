"""Find what lies behind a run that looks unreliable, and say only what the draws support."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from ppl.traces.diagnostics import mixing, suspects

Arrays = Mapping[str, np.ndarray]

_FEWEST_DRAWS = 100
_MOST_ELEMENTS, _MOST_ENTRIES = 8, 32
_HUGE = 1e40
# Chains that disagree may be running away if they lie this far apart.
_LOST_RHAT, _FAR_APART = 1.3, 100
# Two modes are this many standard deviations apart, and a chain in one has at least this ESS.
_MODES_APART, _AT_HOME_ESS = 4, 20
# Along a ridge, some combination of elements has less than this share of their variance.
_THIN = 0.03
# In a funnel, spreads differ by this factor between the outer fifths of the scale.
_NARROWING = 3


class Background(NamedTuple):
    """What the draws cannot tell of the model and the sampler.

    Attributes:
        derived: the variables that are not latents.
        flat: the latents that have an improper prior.
        tied: those whose entries are bound to one another, as in a simplex.
        forms: whether warm-up has `"chosen"` each parameterisation, or the user `"declined"` that.
        find_fault: explains a point near the draws where the density or gradient is not finite.
    """

    derived: Collection[str] = ()
    flat: Collection[str] = ()
    tied: Collection[str] = ()
    forms: Literal["chosen", "declined", "unavailable"] = "unavailable"
    find_fault: Callable[[], str | None] = lambda: None


class _Element(NamedTuple):
    """One number of a variable, with its (chain, draw) values."""

    name: str
    label: str
    values: np.ndarray
    rhat: float
    ess: float


def find_cause(draws: Arrays, stats: Arrays, background: Background) -> str | None:
    """Return the likeliest cause for which there is evidence, with advice."""
    latents = {
        name: values.reshape(*values.shape[:2], -1)
        for name, values in draws.items()
        if name not in background.derived and values.dtype.kind == "f"
    }
    with np.errstate(all="ignore"):
        elements = sorted(_elements(draws, latents), key=lambda element: element.ess)
        if cause := _improper(latents, elements, background.flat):
            return cause
        if np.any(stats.get("diverging", False)) and (fault := background.find_fault()):
            return f"Trajectories end at points near the draws that the sampler cannot use. {fault}"
        if not elements or elements[0].values.shape[1] < _FEWEST_DRAWS:
            return None
        slowest = elements[:_MOST_ELEMENTS]
        return (
            _modes(slowest, stats)
            or _ridge([element for element in slowest if element.name not in background.tied])
            or _funnel(slowest, latents, background.forms)
        )


def label_of(name: str, shape: tuple[int, ...], position: np.intp) -> str:
    """Name the element at a flat position of a variable."""
    if not shape:
        return name
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape)))}]"


def is_out_of_range(values: np.ndarray) -> bool:
    """Tell whether a latent with a flat prior has values that no proper posterior would give it."""
    sizes = np.abs(values)
    return bool(np.any((sizes > _HUGE) | ((sizes > 0) & (sizes < 1 / _HUGE))))


def _elements(draws: Arrays, latents: Arrays) -> Iterator[_Element]:
    for name, values in latents.items():
        positions = suspects(values)
        for position, rhat, ess in zip(positions, *mixing(values[..., positions]), strict=True):
            if np.isfinite(ess):
                text = label_of(name, draws[name].shape[2:], position)
                yield _Element(name, text, values[..., position], rhat, ess)


def _improper(latents: Arrays, elements: list[_Element], flat: Collection[str]) -> str | None:
    advice = "where the prior is flat. Use a proper prior there, however wide."
    if names := [name for name in flat if name in latents and is_out_of_range(latents[name])]:
        return (
            f"The posterior is improper: chains have run off in {_listed(names)}, {advice} "
            "A chain that does so in warm-up goes on in single steps."
        )
    names = [
        element.name
        for element in elements
        if element.name in flat and element.rhat > _LOST_RHAT and _is_wandering(element.values)
    ]
    if names:
        return f"The posterior may be improper: chains drift apart in {_listed(names)}, {advice}"
    return None


def _is_wandering(values: np.ndarray) -> bool:
    is_far = np.ptp(values) > _FAR_APART and np.ptp(values) > np.abs(values).min()
    return bool(is_far) and not _is_at_home(values)


def _is_at_home(values: np.ndarray) -> bool:
    """Tell whether each chain, taken alone, has mixed."""
    return bool(np.all(mixing(values.T[None]).ess > _AT_HOME_ESS))


def _modes(elements: list[_Element], stats: Arrays) -> str | None:
    """Look for chains that have each mixed, in places far apart."""
    for element in elements if len(elements[0].values) > 1 else ():
        low, middle, high = np.quantile(element.values, [0.16, 0.5, 0.84], axis=1)
        order = np.argsort(middle)
        widths = ((high - middle)[order[:-1]] + (middle - low)[order[1:]]) / 2
        gaps = np.diff(middle[order]) / widths
        if gaps.max() > _MODES_APART and _is_at_home(element.values):
            few, many = sorted(np.split(order, [gaps.argmax() + 1]), key=len)
            chains = f"Chain{'s' * (len(few) > 1)} {_listed(list(map(str, sorted(few))))}"
            gain = stats["lp"][few].mean() - stats["lp"][many].mean() if "lp" in stats else 0
            height = f", and the log density differs by {gain:+.0f}" if abs(gain) > 2 else ""
            return (
                f"{chains} found another mode, where {element.label} is near "
                f"{np.median(middle[few]):.3g} and not {np.median(middle[many]):.3g}{height}. "
                "Counts of chains do not weigh modes, but SMC() does. If the modes mirror each "
                "other, rule out all but one, as ordered() does for a mixture."
            )
    return None


def _ridge(elements: list[_Element]) -> str | None:
    """Look for elements that move only together, along a line, a circle or any curve."""
    elements = [element for element in elements if element.ess < element.values.size / 10]
    if len(elements) < 2:
        return None
    values = np.stack([element.values for element in elements])
    ranks = np.abs(values).argsort().argsort()
    for series in (values, values**2, ranks):
        # Slow series look correlated by chance, but their changes do not.
        correlations = np.corrcoef(np.diff(series).reshape(len(series), -1))
        if not np.isfinite(correlations).all():
            continue
        variances, directions = np.linalg.eigh(correlations)
        weights = directions[:, 0]
        involved = np.flatnonzero(np.abs(weights) > np.abs(weights).max() / 4)
        # The entries of one smooth curve rise and fall together, as their prior means them to.
        is_curve = len({elements[i].name for i in involved}) == 1 and np.ptp(
            np.sign(weights[involved])
        )
        if variances[0] < _THIN and not is_curve:
            return (
                f"The data cannot tell {_listed([elements[i].label for i in involved])} apart: "
                "they move only together. Remove one, give them narrower priors, or, if they are "
                "coefficients, centre their predictors."
            )
    return None


def _funnel(elements: list[_Element], latents: Arrays, forms: str) -> str | None:
    """Look for a slow element on which the spread of another variable depends, in every chain."""
    found = [
        (_agreed(list(map(_narrowing, rows, scale.values))), name, scale.label)
        for name, values in latents.items()
        for rows in _spreading(values)
        for scale in elements
        if scale.name != name and _may_be_scale(scale.values)
    ]
    narrowing, name, scale_label = max(found, key=lambda x: abs(x[0]), default=(0, "", ""))
    if abs(narrowing) < np.log(_NARROWING):
        return None
    end = "small" if narrowing > 0 else "large"
    advice = f"Use a prior that keeps {scale_label} from being so {end}, or raise target_accept."
    if forms == "declined":
        advice = "Leave out reparameterize=False, and warm-up will look for a form that has none."
    elif forms == "unavailable" and narrowing > 0:
        advice += f" If it sets the prior scale of {name}, write {name} as loc + scale * z."
    return (
        f"The posterior has a funnel: {name} is {np.exp(abs(narrowing)):.0f} times as narrow where "
        f"{scale_label} is {end}. {advice}"
    )


def _may_be_scale(values: np.ndarray) -> bool:
    """Tell whether values vary enough, as a scale or as its logarithm, to make a funnel."""
    low, high = np.quantile(values, [0.01, 0.99])
    return bool(high > _NARROWING * low if values.min() > 0 else high - low > np.log(_NARROWING))


def _spreading(values: np.ndarray) -> list[np.ndarray]:
    """Return rows of some entries, and of their differences, which no shared location blurs."""
    rows = values[..., :_MOST_ENTRIES]
    rows = np.log(rows) if np.all(rows > 0) else rows
    return [rows, np.diff(rows)]


def _agreed(narrowings: list[float]) -> float:
    """Return the median, or 0 unless all have one sign. A slow chain alone narrows by chance."""
    return float(np.median(narrowings)) if min(narrowings) * max(narrowings) >= 0 else 0.0


def _narrowing(rows: np.ndarray, scale: np.ndarray) -> float:
    """Return the log ratio of a typical column's spreads where `scale` is large and small."""
    first, *_, last = np.array_split(scale.argsort(axis=None), 5)
    small, large = (np.ptp(np.quantile(rows[i], [0.25, 0.75], 0), axis=0) for i in (first, last))
    logs = np.log(large / small)
    return float(np.median(logs[np.isfinite(logs)])) if np.isfinite(logs).any() else 0.0


def _listed(names: list[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last
