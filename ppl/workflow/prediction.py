"""`predict`: decide which entries come from the trace and which are drawn, and label the result."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from distributions import MvNormal, MvStudentT
from ppl.errors import user_location, warn
from ppl.language.data.given import canonical
from ppl.language.messages import fault, quote
from ppl.language.model import Model, require_model
from ppl.language.running.layout import LATENT, OBSERVED, RECORDED, Layout, Variable, is_smooth
from ppl.traces import Trace
from ppl.traces.container import WITH_GAPS
from ppl.workflow.constants import constant_data, events_seen
from ppl.workflow.drawing import blank, draw_all, random_entries
from ppl.workflow.evaluation import Rows, require_room
from ppl.workflow.fit import Axes, Fit, Group
from ppl.workflow.forward import Masks
from ppl.workflow.lookahead import warn_of_ignored_data, warn_of_surprising_reads
from ppl.workflow.matching import Match
from ppl.workflow.naming import axes_of, event_axes
from ppl.workflow.rows import other_rows

_UNSEEN = (
    "For a group that the fit did not see, make its variable longer, as .expand(levels(...)) does, "
    "and name that in extend= to keep the fitted groups or in redraw= to draw all afresh."
)


def predict(
    m: Model,
    trace: Trace,
    *,
    seed: int | None = None,
    redraw: Iterable[str] = (),
    extend: Iterable[str] = (),
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, str | Sequence[str | None]] | None = None,
) -> Trace:
    """Run a model forwards at each posterior draw, and return a copy of the trace with the results.

    Latents come from the trace by name, and later statements read what earlier ones drew.
    `posterior_predictive` holds what `m` observes, redrawn. `predictions` holds what `m` leaves
    None or all NaN, what `redraw` and `extend` name, and the recomputed deterministics. From a
    trace of the prior, the replicates are `prior_predictive`.

    Args:
        m: the model that was fitted, called with the same data or with new data.
        trace: what `sample` returned.
        seed: fixes the draws.
        redraw: latents to draw afresh from their distributions.
        extend: variables that have grown. Fitted and observed entries are kept, and the rest are
            drawn given them.
        coords: labels by dimension, where they differ from the trace's.
        dims: dimensions by variable, where they differ from the trace's.
    """
    m, fit, rng = require_model(m), Fit(trace), np.random.default_rng(seed)
    redraw, extend = _names(redraw), _names(extend)
    match = Match(m, fit, _UNSEEN, fills=True, extend=extend, redraw=redraw)
    layout = match.layout
    _require_known("redraw", redraw, layout)
    _require_known("extend", extend, layout)
    if in_both := redraw & extend:
        name = next(iter(in_both))
        raise fault(user_location(), f"{name} is in both redraw and extend.", "Choose one.")
    require_room(fit.count, sum(prod(v.shape) for v in layout.variables.values()))

    rows, masks, replicated, fitted = {}, {}, [], []
    for variable in layout.having(LATENT, OBSERVED):
        name = variable.name
        if name in extend:
            rows[name], masks[name] = match.extended(variable)
            fitted.append(variable)
        elif name in redraw or variable.has_data or _is_left_open(variable, layout, fit):
            rows[name], masks[name] = blank(variable, fit.count), random_entries(variable)
            if OBSERVED in variable.roles:
                replicated.append(variable)
        else:
            rows[name] = match.latent(variable, _ways_out(name))
            fitted.append(variable)
    if not masks and not layout.having(RECORDED):
        problem = f"The model {m._name} has nothing to predict: the trace holds all its variables."
        advice = "A factor cannot be drawn from. Observe data with ~, or name a latent in redraw=."
        raise fault(user_location(), problem, advice)
    axes = axes_of(m, layout, fit, coords, dims)
    for variable in fitted:
        _require_same_order(variable, fit, axes[variable.name], coords or {})

    results = draw_all(m, layout, rows, masks, rng)
    warn_of_surprising_reads(m, layout, rows | results, masks, replicated)
    warn_of_ignored_data(m, layout, rows | results, masks, replicated)
    for variable in replicated:
        _warn_if_padded(variable, fit)
    for variable in () if fit.is_prior else layout.having(LATENT, OBSERVED):
        _warn_of_new_points(variable, layout, fit, masks.get(variable.name))
    return fit.with_groups(_groups(m, match, rows, results, masks, replicated, axes))


def _groups(
    m: Model,
    match: Match,
    rows: Rows,
    results: Rows,
    masks: Masks,
    replicated: list[Variable],
    axes: dict[str, Axes],
) -> dict[str, Group]:
    """Sort what was drawn, and the data that goes with it, into the groups of a trace."""
    layout, fit = match.layout, match.fit
    seen = events_seen(m, layout, {v.name: rows[v.name][0] for v in layout.having(LATENT)})
    replicates = {v.name: (results.pop(v.name), axes[v.name]) for v in replicated}
    if len(replicates) == len(masks):
        results = {name: new for name, new in results.items() if not _is_held(name, new, fit)}
    data = {v.name: (v.data, axes[v.name]) for v in replicated if _is_data(v, fit)}
    beside = {name: (seen[name], axes[name]) for name in data if name in seen}
    for variable in (v for v in replicated if v.name in data and _has_gaps_left_out(v)):
        # ArviZ's plots take no NaN among counts, and compare the replicates entry by entry.
        name, cells = variable.name, np.flatnonzero(~np.isnan(variable.data))
        [labels] = event_axes(variable, cells, {()}, axes[name]).values()
        own = fit.named_as_in("log_likelihood", name, {f"{name}_observed": labels})
        results[name], beside[name + WITH_GAPS] = replicates[name][0], data[name]
        replicates[name] = results[name].reshape(fit.count, -1)[:, cells], own
        data[name] = variable.typed(variable.data.ravel()[cells]), own
        if name in seen:
            beside[name] = seen[name].ravel()[cells], own
    for name, array in fit.observed.items() if data else ():
        data.setdefault(name, (array.values, {dim: array[dim].values for dim in array.dims}))
    constants = constant_data(m, layout, axes) | beside
    return {
        "prior_predictive" if fit.is_prior else "posterior_predictive": replicates,
        "predictions": {n: (results[n], axes[n]) for n in layout.variables if n in results},
        "observed_data": data,
        "constant_data" if replicates else "predictions_constant_data": constants,
    }


def _has_gaps_left_out(variable: Variable) -> bool:
    """Tell whether a fit leaves some of the data out, as missing counts or censored values."""
    distribution = variable.distribution
    if distribution is None or distribution.event_shape or is_smooth(distribution):
        return False
    return bool(np.isnan(variable.data).any())


def _names(given: Any) -> set[str]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    return {canonical(str(name)) for name in (given if is_list else [given])}


def _require_known(argument: str, names: set[str], layout: Layout) -> None:
    known = [variable.name for variable in layout.having(LATENT, OBSERVED)]
    for name in names.difference(known):
        problem = f"{argument} names {name!r}, which is no random variable of the model."
        raise fault(user_location(), problem, f"Its random variables are: {', '.join(known)}.")


def _ways_out(name: str) -> str:
    return (
        f"Pass redraw=[{name!r}] to draw all of it afresh, or extend=[{name!r}] to keep the "
        "fitted elements and draw the rest."
    )


def _is_left_open(variable: Variable, layout: Layout, fit: Fit) -> bool:
    """Tell data that the model was not given from a parameter, which may be a None argument too."""
    if variable.name in fit.observed:
        return variable.is_open or variable.name not in fit
    if fit.is_prior and variable.is_open:  # The trace has it either way. Data comes last.
        latents = layout.having(LATENT)
        return all(v.is_open or v.has_data for v in latents[latents.index(variable) :])
    if variable.name in fit or not variable.is_open:
        return False
    # What comes before the fitted data may be a parameter that keep= left out.
    names = list(layout.variables)
    return fit.observed.keys().isdisjoint(names[names.index(variable.name) :])


def _require_same_order(
    variable: Variable, fit: Fit, axes: Axes, coords: Mapping[str, Any]
) -> None:
    """Refuse labels that would put a fitted element under another's name."""
    for dim, old in fit.axes(variable.name).items():
        if dim in coords and dim in axes and not np.array_equal(old, range(len(old))):
            for position, (was, now) in enumerate(zip(old, axes[dim], strict=False)):
                if was != now:
                    raise fault(
                        user_location(),
                        f"{variable.name} was fitted with {was} at position {position} of {dim!r}, "
                        f"but coords has {now} there.",
                        "Elements are matched by position. Keep the fitted ones first and in "
                        f"order, or use redraw=[{variable.name!r}].",
                    )


def _warn_if_padded(variable: Variable, fit: Fit) -> None:
    """Warn of a series that looks set up for a forecast, but is redrawn from its start."""
    name, old = variable.name, fit.observed.get(variable.name)
    is_longer = old is not None and old.shape < variable.shape
    if is_longer and len(variable.statements) > 1 and np.isnan(variable.data[-1]).all():
        warn(
            f"{name} has grown by missing values, but all of it is redrawn, ignoring its data. "
            f"To forecast from the observed values, pass extend=[{name!r}]."
        )


def _warn_of_new_points(
    variable: Variable, layout: Layout, fit: Fit, mask: np.ndarray | None
) -> None:
    """Warn of a Gaussian process whose values at new points are not tied to the fitted ones."""
    name, process, old = variable.name, variable.distribution, fit.shape_of(variable.name)
    if not isinstance(process, MvNormal | MvStudentT) or process.scale is not None or not old:
        return
    if variable.statements.keys() != {()} or not (mask is None or mask.all()):
        return
    is_vector = len(old) == len(variable.shape) == 1
    evidence = other_rows(variable, layout, fit) if is_vector else None
    if mask is None and evidence == "data":  # Other labels have had their warning.
        fate = "takes the fitted values by position"
    elif mask is not None and (evidence or old[-1] != variable.shape[-1]):
        fate = "is drawn from its prior, whatever its fitted values"
    else:
        return
    warn(
        f"{name} is one draw of {type(process).__name__} at other points than were fitted, and "
        f"{fate}.\n{quote(variable.location)}\nTo condition on the fit, pass the fitted points and "
        f"then the new ones, pad data with NaN, and predict with extend=[{name!r}]."
    )


def _is_held(name: str, values: np.ndarray, fit: Fit) -> bool:
    """Tell whether the posterior already has these values of a deterministic."""
    if name not in fit or (old := fit.draws(name)).shape != values.shape:
        return False
    step = 1 + fit.count // 50
    return np.allclose(old[::step], values[::step], rtol=1e-8, atol=1e-12, equal_nan=True)


def _is_data(variable: Variable, fit: Fit) -> bool:
    """A computed observation that the trace does not list depends on parameters."""
    return not variable.is_computed or variable.name in fit.observed
