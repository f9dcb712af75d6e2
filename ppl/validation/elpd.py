"""Expected log predictive densities, in the result type of the installed ArviZ."""

import sys
import warnings
from typing import Any, TypeAlias

import numpy as np
from scipy.special import logsumexp

from ppl.language.running.layout import OBSERVED
from ppl.traces.container import load
from ppl.workflow.likelihood import Scores

ELPDData: TypeAlias = Any
# Log weights this close are equal, and those within this range hardly differ.
_TIE, _FLAT = 1e-9, 0.01


def log_mean(terms: np.ndarray) -> np.ndarray:
    """Return the log of the mean density over the draws."""
    return logsumexp(terms, axis=0) - np.log(len(terms))


def psis(scores: Scores, name: str, terms: np.ndarray) -> ELPDData:
    """Return `az.loo` of these terms, without its warnings: the caller mends what they say."""
    # Where many draws share the greatest weight, there is no tail to fit and none to smooth.
    # ArviZ would refuse such a row, so it gets a stand-in.
    is_tied = np.count_nonzero(terms <= terms.min(axis=0) + _TIE, axis=0) > np.sqrt(len(terms))
    is_tied |= np.ptp(terms, axis=0) < _FLAT
    shown = np.where(is_tied, np.linspace(0, 1, len(terms))[:, None], terms)
    axes = scores.axes_of((OBSERVED, name))
    trace = scores.fit.with_groups({"log_likelihood": {name: (shown, axes)}})
    with warnings.catch_warnings(action="ignore"):
        result = load("arviz").loo(trace, pointwise=True, var_name=name)
    return amended(result, np.flatnonzero(is_tied), -log_mean(-terms[:, is_tied]), terms)


def is_unreliable(result: ELPDData) -> np.ndarray:
    return ~(result.pareto_k.values.ravel() <= result.good_k)


def amended(result: ELPDData, rows: np.ndarray, exact: np.ndarray, terms: np.ndarray) -> ELPDData:
    """Put exact scores for some rows into a result. As in `az.reloo`, their Pareto k is 0."""
    is_series = "loo_i" in getattr(result, "index", ())  # Before ArviZ 1.
    each, total, p = ("loo_i", "elpd_loo", "p_loo") if is_series else ("elpd_i", "elpd", "p")
    scores, shapes = result[each].values, result.pareto_k.values
    scores.flat[rows], shapes.flat[rows] = exact, 0.0
    penalties = log_mean(terms).reshape(scores.shape) - scores
    result[total], result[p] = scores.sum(), penalties.sum()
    result["se"], result["warning"] = (
        np.sqrt(scores.size * scores.var()),
        is_unreliable(result).any(),
    )
    if getattr(result, "p_loo_i", None) is not None:
        result.p_loo_i.values[...] = penalties
    return result


def as_folds(result: ELPDData, folds: int) -> ELPDData:
    """Return a result in which every row is exact as one of cross-validation."""
    if "loo_i" in getattr(result, "index", ()):
        return type(result)(result.drop(["pareto_k", "good_k"]))
    kind = getattr(sys.modules[type(result).__module__], "ELPDDataLOOKFold", None)
    if kind is None:
        return result
    kept = "elpd se p n_samples n_data_points scale warning elpd_i".split()
    return kind(**{field: result[field] for field in kept}, good_k=None, n_folds=folds)
