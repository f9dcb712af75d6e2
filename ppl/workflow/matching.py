"""Decide which fitted entry, if any, each entry of a variable is: by label, or else by its data."""

from typing import Any

import numpy as np

from ppl.errors import ModelError, user_location, warn
from ppl.language.axes import is_counting, is_reordering, labels_of
from ppl.language.coding import Recoder, checksum
from ppl.language.discovery import discover
from ppl.language.factors import Factor
from ppl.language.layout import LATENT, OBSERVED, Layout, Variable
from ppl.language.messages import brief, fault, quote
from ppl.language.model import Model
from ppl.workflow.drawing import blank
from ppl.workflow.fit import Fit
from ppl.workflow.stages import Rows


class Match:
    """A model with its data in the terms of a fit.

    `unseen` is the advice for a level that the fit never saw, which only `growing` may hold.
    """

    def __init__(
        self, model: Model, fit: Fit, unseen: str, fills: bool = False, growing: Any = ()
    ) -> None:
        self.fit, self._recoder = fit, Recoder(fit.coding)
        try:
            self.layout: Layout = discover(model, fills=fills, recoder=self._recoder)
        except ModelError as error:
            if problem := self._new_levels():
                raise ModelError(f"{problem}\n{error}\n{unseen}") from error.__cause__
            if isinstance(error.__cause__, IndexError):
                raise ModelError(f"{error}\n{unseen}") from error.__cause__
            raise
        variables = [v for v in self.layout.having(LATENT) if v.name in growing]
        has_room = any(v.shape != fit.shape_of(v.name) and not v.has_data for v in variables)
        if (problem := self._new_levels()) and not has_room:
            raise fault(user_location(), problem, unseen)
        self._warn_of_unrecorded_levels()

    def _new_levels(self) -> str:
        return " ".join(
            f"{name} has the level {brief(new[0])}{f' and {len(new) - 1} more' * (len(new) > 1)}, "
            "which the fit never saw."
            for name, value in self._recoder.data.items()
            if isinstance(value, Factor) and (new := self._recoder.new_levels(value.levels))
        )

    def _warn_of_unrecorded_levels(self) -> None:
        observed = [v for v in self.layout.variables.values() if v.has_data]
        if observed and all(map(self.fit.has_observed, observed)):
            return
        for name, value in self._recoder.data.items():
            if (
                isinstance(value, Factor)
                and self._recoder.new_levels(levels := value.levels) is None
            ):
                warn(
                    f"The trace does not record the levels of {name}, so its codes are taken to be "
                    f"the fitted ones: {brief(list(levels.labels), 200)} count from 0.\n"
                    "If the fit had others, pass a Categorical with all of those, in their order."
                )

    def latents(self) -> Rows:
        """Return the draws of all latents, and of missing data if it is what was fitted."""
        rows = {}
        for variable in self.layout.having(LATENT):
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
            problem = f"{name} has shape {variable.shape} here, but {shape} in the trace."
            raise fault(variable.location, f"{problem} {self._new_levels()}".strip(), advice)
        if self._rows_differ(variable) == "labels":
            self._warn_of_other_rows(variable)
        return variable.typed(self._in_order(variable, fit.draws(name)))

    def extended(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return rows that hold the entries which are known, and the mask of the others."""
        name, fit, roles = variable.name, self.fit, variable.entry_roles()
        rows, mask = blank(variable, fit.count), np.array(roles == LATENT)
        data = fit.observed[name].values[None] if name in fit.observed else None
        old = self._in_order(variable, fit.draws(name)) if name in fit else data
        if old is not None and data is not None and name in fit:
            # The posterior is the better witness: `predict` puts held-out data in `observed_data`.
            data = (
                np.where(np.isnan(data), np.nan, old[:1])
                if data.shape[1:] == old.shape[1:]
                else old[:1]
            )
        if variable.has_data:
            np.copyto(rows, variable.data, "unsafe", roles == OBSERVED)
        if old is None or (variable.has_data and old.ndim != rows.ndim):
            return rows, mask
        if not variable.has_data:
            self._require_longer(variable, old.shape[1:], is_data=data is not None)
        shared: Any = (..., *map(slice, np.minimum(old.shape[1:], variable.shape)))
        is_related: Any = True
        if data is not None and variable.shape:
            source = self._fitted_rows(variable, data[0])
            old, data = (x[:, np.maximum(source, 0)] for x in (old, data))
            shared = (..., slice(None), *shared[2:])
            is_related = (source >= 0).reshape(-1, *[1] * (len(variable.shape) - 1))
        kept = mask[shared] & is_related & ~np.isnan(old[0][shared])
        if variable.has_data and data is not None:  # Data that is now withheld is to be drawn.
            kept &= np.isnan(data[0][shared])
        np.copyto(rows[shared], old[shared], "unsafe", kept)
        mask[shared] &= ~kept
        return rows, mask

    def _in_order(self, variable: Variable, draws: np.ndarray) -> np.ndarray:
        """Undo a sorting of the trace along a factor's axis."""
        import pandas as pd

        held = (self.fit.axes(variable.name) or {}).items()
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
        if not is_data and (evidence := self._rows_differ(variable)):
            if evidence == "labels":
                problem = f"{name} has an entry for each row, but these are not the fitted rows."
                advice = f"Put the fitted rows first and in order, or use redraw=[{name!r}]."
                raise fault(variable.location, problem, advice)
            self._warn_of_other_rows(variable)

    def _warn_of_other_rows(self, variable: Variable) -> None:
        warn(
            f"{variable.name} has as many entries as the data has rows, but these rows are not the "
            f"fitted ones. Its draws go to them by position.\n{quote(variable.location)}\n"
            "If it has an entry for each row, put the fitted rows first and in order, or predict "
            f"with redraw=[{variable.name!r}]."
        )

    def _rows_differ(self, variable: Variable) -> str | None:
        """Say what shows that a latent's rows are not the fitted ones: "labels", "data" or None."""
        old = self.fit.shape_of(variable.name)
        if not old or (variable.axes and variable.axes[0] and variable.axes[0].is_levels):
            return None
        then, now = old[0], variable.shape[0]
        agreements = self._agreements(then, now)
        if agreements and all(agreements):
            return None
        fitted = [
            a[a.dims[0]].to_index() for a in self.fit.observed.values() if a.shape[:1] == (then,)
        ]
        present = [
            axis.labels
            for axis in self.layout.axes
            if not axis.is_levels and len(axis.labels) == now
        ]
        for first, second in zip(fitted[:1], present, strict=False):
            labelled = [labels_of(first), labels_of(second)]
            if all(x is not None for x in labelled):
                return None if np.array_equal(labelled[0], labelled[1][:then]) else "labels"  # type: ignore[arg-type,index]
            if any(x is not None for x in labelled) and agreements and not any(agreements):
                return "labels"
        return "data" if agreements and not any(agreements) else None

    def _agreements(self, then: int, now: int, skip_observed: bool = False) -> list[bool]:
        """Tell, for each array of data that has gone from `then` rows to `now`, if it kept them."""
        found = []
        for name, value in self._recoder.data.items():
            value = value.raw if isinstance(value, Factor) else value
            length, total = self.fit.coding.rows.get(name, (None, None))
            is_skipped = skip_observed and name in self.fit.observed
            if (
                (length, *np.shape(value)[:1]) == (then, now)
                and not is_skipped
                and not np.isnan(value).all()
            ):
                found.append(checksum(value[:then]) == total)
        return found

    def _fitted_rows(self, variable: Variable, data: np.ndarray) -> np.ndarray:
        """Return the fitted row that each row of an observed variable is, or -1."""
        import pandas as pd

        then, now = len(data), variable.shape[0]
        old = pd.Index(next(iter(self.fit.axes(variable.name).values())))  # type: ignore[union-attr]
        source = np.where(np.arange(now) < then, np.arange(now), -1)
        if variable.labels is not None:
            by_label = old.get_indexer(pd.Index(variable.labels))
            if not is_counting(old) and (by_label >= 0).any():
                return by_label
            if variable.labels.dtype.kind == old.dtype.kind:
                source = by_label
        # Positions, and the numbers that pandas makes up, prove nothing by themselves.
        if variable.has_data:
            shared = (slice(None), *map(slice, np.minimum(data.shape[1:], variable.shape[1:])))
            pairs = np.array(
                [variable.data[source >= 0][shared], data[source[source >= 0]][shared]]
            )
            if (known := pairs[:, ~np.isnan(pairs).any(axis=0)]).size:
                return (
                    source
                    if np.allclose(known[0], known[1], rtol=1e-9, atol=0)
                    else np.full(now, -1)
                )
        return source if all(self._agreements(then, now, skip_observed=True)) else np.full(now, -1)
