"""`loo` and `cross_validate`: score each row by a fit that has not seen it."""

from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, user_location, warn
from ppl.evidence.bridge import bridged
from ppl.fitting.options import DEFAULT_CHAINS, Pool
from ppl.inference import sample
from ppl.inference.sampling import SamplerChoice
from ppl.language import Model, require_model
from ppl.language.data.overrides import Override
from ppl.language.messages import count, fault
from ppl.language.running.layout import OBSERVED
from ppl.runs.resuming import sampler_of
from ppl.traces import Trace
from ppl.validation.elpd import ELPDData, amended, as_folds, is_unreliable, log_mean, psis
from ppl.validation.folds import folds_of
from ppl.validation.refits import Refit, Refits
from ppl.validation.row_latents import integrated
from ppl.workflow.fit import Fit
from ppl.workflow.likelihood import Scores

# A mean density that rests on fewer draws than this is mostly noise.
_FEWEST_DRAWS = 5


def loo(
    m: Model,
    trace: Trace,
    *,
    var_name: str | None = None,
    sampler: SamplerChoice = None,
    seed: int | None = 0,
    executor: Pool | None = None,
    progress: bool = True,
    **options: Any,
) -> ELPDData:
    """Return ArviZ's PSIS-LOO, made exact for each row whose Pareto k is too high.

    A latent that belongs to such a row is integrated out. If that is not enough, the model is
    fitted again without the row.

    Args:
        m: the model that was fitted, with the same data.
        trace: what `sample` returned.
        var_name: the observed variable or named factor to score, if there are several.
        sampler: for the refits. None is the trace's NUTS, HMC or MH, or else the default.
        seed: fixes the refits.
        executor: a Dask client or a `concurrent.futures.Executor`. None uses every core.
        progress: show a bar that counts the refits.
        options: other arguments of `sample`. `draws` and `chains` default to the trace's.
    """
    refits = _like(trace, sampler, executor, progress, {"seed": seed, **options})
    with refits.warning_once():
        scores, name = _scores(m, trace, var_name)
    terms = scores.summed(name)
    summed = terms if name in scores.split else scores.integers.without_shared(name, terms)
    result, is_any = psis(scores, name, summed), np.ones(terms.shape[1], bool)
    marginal = integrated(scores, name, summed, is_any, is_unreliable(result))
    if not np.array_equal(marginal, summed):
        result = psis(scores, name, marginal)
    rows = np.flatnonzero(is_unreliable(result))
    return amended(result, rows, _held_out_scores(refits, scores, name, list(rows[:, None])), terms)


def cross_validate(
    m: Model,
    trace: Trace | None = None,
    *,
    folds: int | None = None,
    groups: Any = None,
    var_name: str | None = None,
    sampler: SamplerChoice = None,
    seed: int | None = 0,
    executor: Pool | None = None,
    progress: bool = True,
    **options: Any,
) -> ELPDData:
    """Fit a model without each fold of its rows, and score those rows, for `az.compare`.

    Args:
        m: a model with its data.
        trace: its fit to all the data, for the effective number of parameters. None fits it.
        folds: how many. None is 10, or with `groups` one for each group.
        groups: a label for each row, or the name of a column or argument that has them. Rows with
            the same label are left out together.
        var_name: as for `loo`, and so are `sampler`, `executor`, `progress` and `options`.
        seed: fixes the folds and the refits. Models that are compared need the same folds.
    """
    if trace is None:
        trace = sample(m, sampler, seed=seed, progress=progress, executor=executor, **options)
    refits = _like(trace, sampler, executor, progress, {"seed": seed, **options})
    with refits.warning_once():
        scores, name = _scores(m, trace, var_name)
    parts = folds_of(scores, name, folds, groups, np.random.default_rng(seed))
    exact = _held_out_scores(refits, scores, name, parts)
    terms = scores.summed(name)
    result = amended(psis(scores, name, terms), np.concatenate(parts), exact, terms)
    return as_folds(result, len(parts))


def _like(
    trace: Trace,
    sampler: SamplerChoice,
    executor: Pool | None,
    progress: bool,
    options: dict[str, Any],
) -> Refits:
    fit = Fit(trace)
    if fit.is_prior:
        raise ValueError("This is a trace of the prior. Pass one that has a posterior.")
    chains, draws = fit.shape if "pareto_k" not in fit.posterior.attrs else (DEFAULT_CHAINS, 1000)
    options = {"chains": chains, "draws": draws, **options, "keep": None}
    return Refits(sampler or sampler_of(trace), executor, progress, options)


def _scores(m: Model, trace: Trace, name: str | None) -> tuple[Scores, str]:
    """Score the fitted data, and choose the variable whose rows are left out."""
    scores = Scores(require_model(m), Fit(trace), held_out={})
    fit, names = scores.fit, list(scores.observed)
    for variable in scores.layout.having(OBSERVED):
        if variable.name in fit.observed and not (
            variable.is_computed or fit.has_observed(variable)
        ):
            problem = f"{variable.name} is not the data that the trace was fitted to."
            advice = "Pass the fitted model. To score other data, use pointwise_loglikelihood."
            raise fault(user_location(), problem, advice)
    if name not in names and (name is not None or len(names) > 1):
        raise ValueError(f"var_name must say which to score of {names}, but is {name!r}.")
    name = name or names[0]
    if scores.observed[name][0].size < 2:
        problem = f"{name} is a single observation, so nothing is left if it is left out."
        advice = "Observe its rows apart."
        raise fault(user_location(), problem, advice)
    return scores, name


def _held_out_scores(
    refits: Refits, scores: Scores, name: str, parts: list[np.ndarray]
) -> np.ndarray:
    """Return the log predictive density of the rows in each part, from a fit without them."""
    if not parts:
        return np.zeros(0)
    terms = scores.observed[name].reshape(scores.fit.count, -1)
    is_sampled = "pareto_k" not in scores.fit.posterior.attrs
    most = np.inf if is_sampled else 0
    if is_sampled and name in scores.split:
        most = 1  # A vector's entries have conditional terms, which do not add up to their density.
    fitted = [terms[:, x] if len(x) <= most else None for x in parts]
    tasks = [
        (scores.model, name, x, _marks(scores, name, x), own)
        for x, own in zip(parts, fitted, strict=True)
    ]
    results = refits.map(_score_part, tasks)
    for result in results:
        if isinstance(result, Exception):
            result.add_note(f"It was raised in a fit without some rows of {name}.")
            raise result
    exact, draws = np.concatenate(results, axis=1)
    if noisy := int(np.sum(draws < _FEWEST_DRAWS)):
        warn(
            f"The score of {count(noisy, 'left-out row')} of {name} rests on fewer than "
            f"{_FEWEST_DRAWS} draws of its refit, and may be far off. The model did not "
            "expect such data, or needs more draws=.",
            ConvergenceWarning,
        )
    return exact


def _marks(scores: Scores, name: str, rows: np.ndarray) -> np.ndarray:
    """Mark the first cell of each of some rows."""
    if name in scores.run.factors:
        return np.isin(np.arange(scores.observed[name][0].size), rows)
    cells = np.arange(np.size(scores.layout.variables[name].value))
    return np.isin(cells, scores.run.cells[OBSERVED, name][rows])


def _score_part(
    refit: Refit,
    model: Model,
    name: str,
    rows: np.ndarray,
    marks: np.ndarray,
    fitted: np.ndarray | None,
) -> np.ndarray:
    """Return the scores of some rows, and the effective number of draws behind each.

    `fitted` has their terms at the draws of the fit to all the data, if those can be of help.
    """
    trace = refit(model._overriding({name: Override(held_out=marks)}))
    scores = Scores(model, Fit(trace), held_out={name: marks})
    is_held = np.isin(np.arange(scores.observed[name][0].size), rows)
    terms = scores.summed(name, apart=is_held)
    if np.any(_effective_draws(terms[:, rows]) < len(terms) / 4):
        terms = integrated(scores, name, terms, is_held, is_held)
    terms, raw = terms[:, rows], scores.observed[name].reshape(len(terms), -1)[:, rows]
    result = np.array([log_mean(terms), _effective_draws(terms)])
    is_noisy = result[1] < len(terms) / 4
    if fitted is None or not is_noisy.any() or not np.isfinite(raw.sum(axis=1)).any():
        return result
    pooled = _pooled(fitted, raw)
    # The latents of a row that were integrated out are not in the pool.
    is_better = (pooled[1] > result[1]) | (raw == terms).all(axis=0)
    return np.where(is_noisy & is_better, [pooled[0], np.maximum(pooled[1], result[1])], result)


def _pooled(fitted: np.ndarray, refitted: np.ndarray) -> np.ndarray:
    """Score rows by the draws of both fits, each weighted by its chance of being the refit's.

    A surprising row is likely only where the refit seldom goes, and the whole fit has draws there.
    """
    odds, totals = np.log(len(fitted) / len(refitted)), refitted.sum(axis=1)
    value, above, below = bridged(fitted.sum(axis=1), totals, odds)
    weights = np.concatenate([below, -np.logaddexp(0, totals + odds - value)])
    terms = np.concatenate([fitted, refitted]) + weights[:, None]
    overlap = min(_effective_draws(above), _effective_draws(below))
    return np.array(
        [log_mean(terms) - log_mean(weights), np.minimum(_effective_draws(terms), overlap)]
    )


def _effective_draws(terms: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(len(terms) * np.exp(2 * log_mean(terms) - log_mean(2 * terms)))
