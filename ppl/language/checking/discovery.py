"""Find a model's layout, and refuse it if it is wrong wherever the parameters may be."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import cast

import numpy as np

from ppl.compiler import new_skim
from ppl.errors import Location, ModelError
from ppl.language.checking import model_warnings
from ppl.language.checking.diagnosis import as_error, findings
from ppl.language.checking.exceptions import as_model_error, is_numerical, is_read_only
from ppl.language.checking.loop_limits import Runaway
from ppl.language.checking.skimmed_survey import SkimmedSurvey
from ppl.language.checking.survey import Fills, Survey
from ppl.language.context import current_run
from ppl.language.data.arrays import untraced
from ppl.language.data.coding import Recoder
from ppl.language.data.levels import SharedLevels
from ppl.language.messages import element, fault, first_position, words_at
from ppl.language.model import Model, require_model
from ppl.language.running.layout import LATENT, LEFT_OUT, RECORDED, Layout
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import NEAR_ORIGIN, Choice, Replay

# Where points are tried, in unconstrained space; None is a draw from the prior. The far ones are
# for a model whose density is finite only there, as when a bound must exceed the data.
_NEAR = (NEAR_ORIGIN, (-1, 1), None, (-0.1, 0.1), (0, 2), (-2, 0), None, (-4, 4), None, (-8, 8))
_FAR = ((0, 30), (-30, 0), (-30, 30), (0, 1e3), (-1e3, 0), (0, 1e6), (-1e6, 0), None)


def discover(
    model: Model,
    seed: int | np.random.Generator | None = 0,
    fills: bool = False,
    recoder: Recoder | None = None,
) -> Layout:
    """Run a model on plain arrays, with every check and warning, and return its layout.

    `fills` is for a caller that draws all missing data, discrete or not: that is then latent, and
    no cause for a warning. A `recoder` puts the data in the terms of a fit.
    """
    model = require_model(model)
    if outer := current_run.get():
        outer.note_use(model)
    rng = np.random.default_rng(seed)
    filling = partial(_surveys, model, rng, recoder or Recoder())
    surveys = partial(filling, fills)
    try:
        found = surveys()
        first = next(found)
    except ModelError as error:
        if fills or isinstance(error, Runaway) or not (needed := _needed_gaps(filling)):
            raise
    else:
        may_read_gaps = not fills and not _is_sound(first) and first.missing
        needed = _needed_gaps(filling) if may_read_gaps else frozenset()
    if needed:  # The model reads some missing discrete values, so they must be latent.
        surveys = partial(filling, needed)
        found = surveys()
        first = next(found)
    survey = _most_usable(chain([first], found))
    if complete := _not_really_missing(survey, surveys()):
        survey = _most_usable(surveys(complete))
    _check_columns(survey)
    _check_repeatable(model, survey)
    _check_tests(survey)
    model_warnings.issue_deferred(survey)
    model_warnings.warn_of_negative_indexes(survey, surveys())
    if not fills:
        model_warnings.warn_of_missing_data(survey)
        model_warnings.warn_of_ignored_data(model, survey)
    return survey.layout


def _surveys(
    model: Model,
    rng: np.random.Generator,
    recoder: Recoder,
    fills: Fills,
    complete: frozenset[str] = frozenset(),
) -> Iterator[Survey]:
    """Yield a survey for each point at which the model runs to its end."""
    copies = completed = False
    failure, skim, survey = None, new_skim(), cast(Survey, None)
    regions = [*_NEAR, *_FAR]

    def attempt() -> None:
        nonlocal survey
        survey = SkimmedSurvey(Choice(rng, regions[0]), recoder, copies, complete, fills)
        survey.skim = skim
        survey.execute(model)

    while regions:
        try:
            skim.run(attempt)
        except SharedLevels as shared:
            other = survey.labelled_data.factors.get(shared.axis.source)
            if other is None or other.levels.axis is not shared.axis:  # Counted outside the model.
                raise shared.refusal from None
            if not recoder.share(other.levels, shared.levels):
                raise shared.refusal from None
            continue
        except Exception as error:
            if isinstance(error, Runaway) and not completed:
                raise
            if is_read_only(error) and not copies:  # The model writes into its arguments.
                copies, skim = True, new_skim()
                continue
            if skim.is_on and not is_numerical(error):  # Try this point again without skimming.
                skim.stop()
                continue
            if not skim.is_on:  # The first error of a plain run is the one to report.
                failure = failure or error
            if not completed and not is_numerical(error):
                break
        else:
            if skim.is_on and not skim.has_skimmed:
                skim.stop()
            if not skim.is_on or np.isfinite(survey.prior + survey.likelihood):
                completed = True
                yield survey
        del regions[0]
        # If no skimmed run has found a finite density, start over with plain runs, which say why.
        if skim.is_on and not completed and len(regions) <= len(_FAR):
            skim.stop()
            regions = [*_NEAR, *_FAR]
    if failure and not completed:
        _check_columns(survey, has_failed=True)
        restated = as_model_error(failure, model)
        if restated is None:
            raise failure
        raise restated from failure


def _most_usable(surveys: Iterator[Survey]) -> Survey:
    """Return the first survey with a finite density, unless one fault recurs in all of them."""
    first = next(surveys)
    if not first.suspects:
        return first
    recurring = findings(first.suspects)
    # A loop of integers, drawn from their priors, is sure to contradict the data somewhere.
    is_hopeless = (
        not _has_nan(first)
        and len(first.suspects) > 8
        and any(variable.dtype.kind == "i" for variable in first.layout.having(LATENT))
    )
    for survey in surveys:
        if not survey.suspects:
            return survey
        orders = {finding.suspect.order for finding in recurring}
        found = {f.key: f for f in findings([s for s in survey.suspects if s.order in orders])}
        recurring = [f for f in recurring if f.key in found and f.recurs_in(found[f.key])]
        if is_hopeless and not recurring:
            break
    if recurring:
        _check_columns(first)
        raise as_error(recurring[0], first)
    return first


def _has_nan(survey: Survey) -> bool:
    return any(np.isnan(suspect.terms).any() for suspect in survey.suspects)


def _is_sound(survey: Survey) -> bool:
    """Tell whether no NaN reached the density or a test, unless the model looks for NaN itself."""
    checker = survey.checker
    return not _has_nan(survey) and (checker.tested_nan is None or checker.tests_for_nan)


def _needed_gaps(surveys: Callable[[Fills], Iterator[Survey]]) -> frozenset[str]:
    """Name the discrete variables whose missing values the model reads, and so cannot leave out."""

    def sound(fills: Fills, tries: int | None = None) -> tuple[int, Survey] | None:
        with suppress(ModelError):
            for number, survey in enumerate(islice(surveys(fills), tries)):
                if _is_sound(survey):
                    return number, survey
        return None

    if not (found := sound(True)):
        return frozenset()
    number, filled = found
    needed = frozenset(n for n in filled.missing if filled.layout.variables[n].dtype.kind == "i")
    for name in sorted(needed):
        if sound(needed - {name}, number + 3):
            needed -= {name}
    return needed


def _not_really_missing(survey: Survey, others: Iterator[Survey]) -> frozenset[str]:
    """Name the computed observations whose NaN is gone at some other point."""
    variables = survey.layout.variables
    doubtful = {name for name in survey.missing if variables[name].is_computed}
    found = set()
    for other in islice(others, len(_NEAR) if doubtful else 0):
        for name in doubtful & other.layout.variables.keys():
            here = np.isnan(variables[name].data)
            there = np.isnan(other.layout.variables[name].data)
            if here.shape != there.shape or np.any(here & ~there):
                found.add(name)
    return frozenset(found)


def _check_columns(survey: Survey, has_failed: bool = False) -> None:
    """Refuse a frame that lacks a fitted column, unless the model can do without its values."""
    error = survey.labelled_data.lacking(survey.layout.variables.keys())
    if error and (has_failed or survey.suspects or survey.checker.tested_nan or not survey.missing):
        raise error


def _check_repeatable(model: Model, survey: Survey) -> None:
    """Refuse a model that gives two answers at one point."""
    layout = survey.layout

    def repeat() -> ModelRun:
        run = ModelRun(layout, Replay(survey.values))
        run.execute(model)
        return run

    again = survey.skim.run(repeat)
    code = model._definition._function.__code__
    where = Location(code.co_filename, code.co_firstlineno)
    pairs = [
        (variable.name, variable.location, variable.value, again.value_of(variable))
        for variable in layout.having(RECORDED)
    ]
    pairs.append(("its log prior", where, survey.prior, again.prior))
    pairs.append(("its log likelihood", where, survey.likelihood, again.likelihood))
    for name, location, first, second in pairs:
        if not np.allclose(first, untraced(second), rtol=1e-10, atol=1e-12, equal_nan=True):
            raise fault(
                location,
                f"The model {model._name} is not deterministic: {name} differs between two runs "
                "at the same point.",
                "Declare what is random with ~, or draw it outside and pass it as an argument. "
                "Look too for state that outlives a run, and cells of np.empty that are never set.",
            )


def _check_tests(survey: Survey) -> None:
    """Refuse a test of a missing value: it would quietly count as true or false."""
    if survey.checker.tested_nan is None or survey.checker.tests_for_nan:
        return
    location, tested = survey.checker.tested_nan
    masks = {k: np.isnan(a) for k, (a, _) in survey.arrays.items() if a.dtype.kind == "f"}
    words = words_at(location)
    suspects = []
    for name, mask in masks.items():
        is_unrelated = not np.array_equal(mask, tested), name.rpartition(".")[2] not in words
        # Missing observations are allowed, so suspect one only if the failing line points to it.
        if mask.any() and not (name in survey.missing and all(is_unrelated)):
            suspects.append((is_unrelated, name))
    if not suspects:
        return
    name = min(suspects)[-1]
    variable = survey.layout.variables.get(name)
    problem = f"{element(name, first_position(masks[name]))} is missing"
    if variable and LEFT_OUT in variable.roles:
        problem += ", and left out rather than sampled because it has point masses"
    raise fault(
        location,
        f"{problem}, but this line tests its value, or one computed from it.",
        f"Fill it in or drop its row, or treat the entries where np.isnan({name}) apart.",
    )
