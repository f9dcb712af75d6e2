"""A model in the terms of a fit: its data coded as fitted, and its latents' entries found."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.errors import ModelError, user_location, warn
from ppl.language.checking.discovery import discover
from ppl.language.data.axes import is_counting, is_reordering
from ppl.language.data.coding import Recoder
from ppl.language.data.factors import Factor
from ppl.language.data.levels import Label, Levels
from ppl.language.messages import brief, fault, quote
from ppl.language.model import Model
from ppl.language.running.layout import LATENT, OBSERVED, Layout, Variable
from ppl.workflow.drawing import blank
from ppl.workflow.evaluation import Rows
from ppl.workflow.fit import Fit
from ppl.workflow.rows import fitted_rows, other_rows

Unseen = dict[Levels, list[Label]]


class Match:
    """A model with its data in the terms of a fit.

    `advice` is for a level that the fit never saw, which only `extend` and `redraw` may hold.
    """

    def __init__(
        self,
        model: Model,
        fit: Fit,
        advice: str,
        fills: bool = False,
        extend: Set[str] = frozenset(),
        redraw: Set[str] = frozenset(),
    ) -> None:
        self.fit, recoder = fit, Recoder(fit.coding)
        try:
            self.layout = discover(model, fills=fills, recoder=recoder)
        except ModelError as error:
            unseen, is_index = _unseen(recoder), isinstance(error.__cause__, IndexError)
            if not unseen and (not is_index or "is a missing level" in str(error)):
                raise
            if not (unseen and is_index and self._are_redrawn(unseen, redraw)):
                raise ModelError(
                    f"{_named(unseen)}\n{error}\n{advice}".strip()
                ) from error.__cause__
            # The model has room for the new groups alone, so they keep their own codes.
            apart = {fit.coding.levels_of(own.source, own.name) for own in unseen}
            others = {name: own for name, own in fit.coding.levels.items() if own not in apart}
            recoder = Recoder(replace(fit.coding, levels=others))
            self.layout = discover(model, fills=fills, recoder=recoder)
        grown = [v for v in self.layout.having(LATENT) if v.name in extend | redraw]
        grown = [v for v in grown if not v.has_data and v.shape != fit.shape_of(v.name)]
        unseen = {
            own: new
            for own, new in _unseen(recoder).items()
            if own.source in recoder.read and not any(_may_hold(v, own) for v in grown)
        }
        if unseen:
            raise fault(user_location(), _named(unseen), advice)
        _warn_of_unrecorded_levels(self.layout, fit)

    def _are_redrawn(self, unseen: Unseen, redraw: Set[str]) -> bool:
        """Tell whether some latent that is redrawn has an entry for each fitted level."""
        sizes = {size for name in redraw for size in self.fit.shape_of(name) or ()}
        return all(len(own.labels) - len(new) in sizes for own, new in unseen.items())

    def latents(self, given: Rows | None = None) -> Rows:
        """Return the draws of all latents not `given`, and of missing data if it was fitted."""
        rows = dict(given or {})
        for variable in self.layout.having(LATENT):
            if variable.name in rows:
                continue
            if not variable.has_data:
                advice = "Pass the model that was fitted, and a trace that keeps all its latents."
                rows[variable.name] = self.latent(variable, advice)
            elif variable.name in self.fit:
                draws, is_unknown = self.extended(variable)
                if not is_unknown.any():
                    rows[variable.name] = draws
        return rows

    def latent(self, variable: Variable, advice: str) -> np.ndarray:
        """Return the draws of a latent, or refuse a trace that has none of its shape."""
        name, fit = variable.name, self.fit
        if name not in fit:
            held = ", ".join(map(str, fit.posterior.data_vars))
            problem = (
                f"The trace has no draws of the latent variable {name}, only of {held}. "
                f"It is from another model, or keep= left {name} out."
            )
            raise fault(variable.location, problem, advice)
        if (shape := fit.shape_of(name)) != variable.shape:
            problem = f"{name} has shape {variable.shape} here, but {shape} in the trace. "
            problem += _named(_unseen(self.layout.recoder))
            raise fault(variable.location, problem.strip(), advice)
        if other_rows(variable, self.layout, fit) == "labels":
            _warn_of_other_rows(variable)
        return variable.typed(self._in_order(variable, fit.draws(name)))

    def extended(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return rows that hold the entries which are known, and the mask of the others."""
        fit, roles = self.fit, variable.entry_roles()
        rows, mask = blank(variable, fit.count), np.array(roles == LATENT)
        if variable.has_data:
            np.copyto(rows, variable.data, "unsafe", roles == OBSERVED)
        old, data = self._fitted(variable)
        if old is None or (variable.has_data and old.ndim != rows.ndim):
            return rows, mask
        if not variable.has_data:
            self._require_longer(variable, old.shape[1:], is_data=data is not None)
        shared: Any = (..., *map(slice, np.minimum(old.shape[1:], variable.shape)))
        is_related: Any = True
        if data is not None and variable.shape:
            source = fitted_rows(variable, self.layout, fit, data)
            old, data = old[:, np.maximum(source, 0)], data[np.maximum(source, 0)]
            shared = (..., slice(None), *shared[2:])
            is_related = (source >= 0).reshape(-1, *[1] * (len(variable.shape) - 1))
        kept = mask[shared] & is_related & ~np.isnan(old[0][shared])
        if variable.has_data and data is not None:  # Data that is now withheld is to be drawn.
            kept &= np.isnan(data[shared])
        np.copyto(rows[shared], old[shared], "unsafe", kept)
        mask[shared] &= ~kept
        return rows, mask

    def _fitted(self, variable: Variable) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the rows that the trace has of a variable, and its data with NaN for the gaps."""
        name, fit = variable.name, self.fit
        data = fit.observed[name].values if name in fit.observed else None
        if name not in fit:
            return None if data is None else data[None], data
        draws = self._in_order(variable, fit.draws(name))
        if data is None:
            return draws, None
        # `observed_data` gives only the gaps, because `predict` may have put other data there.
        is_gap = data.shape == draws.shape[1:] and np.isnan(data)
        return draws, np.where(is_gap, np.nan, draws[0])

    def _in_order(self, variable: Variable, draws: np.ndarray) -> np.ndarray:
        """Undo a sorting of the trace along a factor's axis."""
        import pandas as pd

        held = self.fit.axes(variable.name).items()
        for number, (axis, (dim, labels)) in enumerate(zip(variable.axes, held, strict=False), 1):
            if axis is None or not axis.is_levels or is_counting(old := pd.Index(labels)):
                continue
            if is_reordering(fitted := axis.labels[: len(old)], old):
                draws = draws.take(old.get_indexer(fitted), number)
            elif not old.equals(fitted) and old.isin(axis.labels).any():
                problem = (
                    f"The trace has {variable.name} for {dim} {brief(list(old))}, "
                    f"not for {brief(list(fitted))}."
                )
                raise fault(variable.location, problem, "Pass the whole trace of this model.")
        return draws

    def _require_longer(self, variable: Variable, old: tuple[int, ...], is_data: bool) -> None:
        name, new = variable.name, variable.shape
        problem = f"{name} has shape {new} here, but {old} in the trace."
        if len(old) != len(new):
            advice = f"extend= can lengthen axes but not add or remove them. Use redraw=[{name!r}]."
            raise fault(variable.location, problem, advice)
        if any(now < then for now, then in zip(new, old, strict=True)):
            advice = (
                "extend= keeps the fitted entries and draws those that follow, so give the whole "
                f"length, old and new. For unrelated entries, use redraw=[{name!r}]."
            )
            raise fault(variable.location, problem, advice)
        evidence = None if is_data else other_rows(variable, self.layout, self.fit)
        if evidence == "labels":
            problem = f"{name} has an entry for each row, but these are not the fitted rows."
            advice = f"Put the fitted rows first and in order, or use redraw=[{name!r}]."
            raise fault(variable.location, problem, advice)
        if evidence:
            _warn_of_other_rows(variable)


def _factors(recoder: Recoder) -> list[Factor]:
    return [value for value in recoder.data.values() if isinstance(value, Factor)]


def _unseen(recoder: Recoder) -> Unseen:
    return {x.levels: new for x in _factors(recoder) if (new := recoder.new_levels(x))}


def _named(unseen: Unseen) -> str:
    return " ".join(
        f"{own.source} has the level {brief(new[0])}"
        f"{f' and {len(new) - 1} more' * (len(new) > 1)}, which the fit never saw."
        for own, new in unseen.items()
    )


def _may_hold(variable: Variable, own: Levels) -> bool:
    """Tell whether a latent has an axis of these levels, or one that is not known to be others'."""
    axes = variable.axes or [None]
    return any(not (x and x.is_levels) or x.labels.equals(own.axis.labels) for x in axes)


def _warn_of_unrecorded_levels(layout: Layout, fit: Fit) -> None:
    observed = [v for v in layout.variables.values() if v.has_data]
    if observed and all(map(fit.has_observed, observed)):
        return
    for own in (factor.levels for factor in _factors(layout.recoder)):
        if own.source in layout.recoder.read and not fit.coding.levels_of(own.source, own.name):
            warn(
                f"The trace does not record the levels of {own.source}, so its codes are taken to "
                f"be the fitted ones: {brief(list(own.labels), 200)} count from 0.\n"
                "If the fit had others, pass a Categorical with all of those, in their order."
            )


def _warn_of_other_rows(variable: Variable) -> None:
    warn(
        f"{variable.name} has as many entries as the data has rows, but these rows are not the "
        f"fitted ones. Its draws go to them by position.\n{quote(variable.location)}\n"
        "If it has an entry for each row, put the fitted rows first and in order, or predict "
        f"with redraw=[{variable.name!r}]."
    )
