"""`summarize`: the installed ArviZ's table of a trace, computed for many elements at once."""

import sys
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl.traces.container import Trace, arviz_reads_trees
from ppl.traces.diagnostics import FEWEST_DRAWS, blocks_of, effective_size, mixing
from ppl.traces.labels import SAMPLE_DIMS

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class _Style(NamedTuple):
    """What differs between the summaries of ArviZ's two generations."""

    probability: float
    is_shortest: bool
    bounds: tuple[str, str]
    tail: float
    diagnostics: tuple[str, ...]


def summarize(trace: Trace, var_names: str | Iterable[str] | None = None) -> "pd.DataFrame":
    """Return ArviZ's table of means, intervals and diagnostics, with a row for each element.

    It prints rounded to what the Monte Carlo error supports, and holds the full values. It
    describes the posterior, or the prior in a trace that `Prior()` made. An approximation's draws
    get no R-hat or ESS, which would look perfect however wrong it is.

    Args:
        trace: as `sample` returns it.
        var_names: the variables to show, in this order. A name after "~" is left out instead.
    """
    group = getattr(trace, "posterior", getattr(trace, "prior", None))
    if group is None:
        raise ValueError(f"summarize takes the trace that sample returns, not {type(trace)}.")
    from ppl.traces.table import Summary

    style, labels = _style(), []
    columns = [
        "mean",
        "sd",
        *style.bounds,
        *(() if "pareto_k" in group.attrs else style.diagnostics),
    ]
    rows = [np.empty((0, len(columns)))]
    for name in _chosen(list(group.data_vars), var_names):
        array = group[name].transpose(*SAMPLE_DIMS, ...)
        if not array.size:
            continue
        draws = array.to_numpy()
        shown = np.flatnonzero(_is_informative(draws))
        labels += np.take(_labels(array), shown).tolist()
        flat = draws.reshape(*draws.shape[:2], -1)
        for block in blocks_of(len(shown), flat[..., 0].size):
            with np.errstate(all="ignore"):
                found = _figures(flat[..., shown[block]].astype(float), style)
            rows.append(np.transpose([found[column] for column in columns]))
    return Summary(np.concatenate(rows), labels, columns)


def _style() -> _Style:
    """Follow the settings of ArviZ if it has been imported, which takes long, or its defaults."""
    settings = getattr(sys.modules.get("arviz"), "rcParams", {})
    sizes, errors = ("ess_bulk", "ess_tail"), ("mcse_mean", "mcse_sd")
    if not arviz_reads_trees():
        share = settings.get("stats.ci_prob", 0.94)
        bounds = f"hdi_{50 * (1 - share):g}%", f"hdi_{50 * (1 + share):g}%"
        return _Style(share, True, bounds, 0.05, (*errors, *sizes, "r_hat"))
    share, kind = settings.get("stats.ci_prob", 0.89), settings.get("stats.ci_kind", "eti")
    bounds = f"{kind}{int(100 * share)}_lb", f"{kind}{int(100 * share)}_ub"
    return _Style(share, kind == "hdi", bounds, 1 - share, (*sizes, "r_hat", *errors))


def _chosen(names: list[str], wanted: str | Iterable[str] | None) -> list[str]:
    if wanted is None:
        return names
    wanted = [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted))
    for name in wanted:
        if str(name).removeprefix("~") not in names:
            raise ValueError(f"var_names has {name!r}, but the variables are {', '.join(names)}.")
    listed = [name for name in wanted if name in names]
    return [name for name in listed or names if f"~{name}" not in wanted]


def _labels(array: "xr.DataArray") -> list[str]:
    axes = [map(str, array[dim].to_numpy()) for dim in array.dims[2:]]
    return [f"{array.name}[{', '.join(at)}]" if at else str(array.name) for at in product(*axes)]


def _is_informative(draws: np.ndarray) -> np.ndarray:
    """Mark all elements but the mirrored and constant ones of symmetric or triangular matrices."""
    every = np.ones(draws.shape[2:], bool)
    if draws.ndim < 4 or draws.shape[-1] != draws.shape[-2] or draws.dtype.kind != "f":
        return every
    with np.errstate(invalid="ignore"):
        varies = ~(np.ptp(draws, axis=(0, 1)) <= 1e-12 * np.abs(draws[0, 0]))
    if np.allclose(draws, draws.swapaxes(-1, -2), rtol=1e-9, atol=0):
        varies = np.triu(varies)
    elif np.triu(draws, 1).any():
        return every
    return varies if varies.any() else every


def _figures(draws: np.ndarray, style: _Style) -> dict[str, np.ndarray]:
    """Return each column for an array of shape (chain, draw, element)."""
    chains, length, _ = draws.shape
    by_element = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    ascending = np.sort(by_element.reshape(len(by_element), -1))
    mean = ascending.mean(axis=1)
    squares = (by_element - mean[:, None, None]) ** 2
    variance = squares.mean(axis=(1, 2))
    sd = np.sqrt(variance * np.divide(chains * length, chains * length - 1))
    figures = {"mean": mean, "sd": sd}
    figures |= zip(style.bounds, _interval(ascending, style), strict=True)
    if length < FEWEST_DRAWS:
        return figures | dict.fromkeys(style.diagnostics, np.full_like(mean, np.nan))
    rhat, ess = mixing(draws)
    edges = _quantiles(ascending, style.tail)
    tails = [effective_size(by_element <= edge[:, None, None]) for edge in edges]
    return figures | {
        "mcse_mean": sd / np.sqrt(effective_size(by_element)),
        "mcse_sd": np.sqrt(squares.var(axis=(1, 2)) / effective_size(squares) / variance / 4),
        "ess_bulk": ess,
        "ess_tail": np.where(np.isnan(ess), np.nan, np.minimum(*tails)),
        "r_hat": rhat,
    }


def _quantiles(ascending: np.ndarray, tail: float) -> list[np.ndarray]:
    """Return the two quantiles of sorted rows beyond which this share lies."""
    last, found = ascending.shape[1] - 1, []
    for level in (tail, 1 - tail):
        below, above = (ascending[:, min(int(level * last) + i, last)] for i in (0, 1))
        found.append(below + level * last % 1 * (above - below))
    return found


def _interval(ascending: np.ndarray, style: _Style) -> list[np.ndarray]:
    if not style.is_shortest:
        return _quantiles(ascending, (1 - style.probability) / 2)
    count, elements = ascending.shape[1], np.arange(len(ascending))
    inside = int(style.probability * count)
    first = np.argmin(ascending[:, inside:] - ascending[:, : count - inside], axis=1)
    return [ascending[elements, first], ascending[elements, first + inside]]
