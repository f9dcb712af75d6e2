"""A summary as people read it: every column, and only the digits that the draws support."""

import math
from typing import Any

import pandas as pd

# Outside these, a number is written with an exponent.
_MOST_DECIMALS, _LARGEST = 7, 1e9
# An estimate shows at least this fine a part of its interval, which heavy tails do not inflate.
_PARTS = 50


class Summary(pd.DataFrame):
    """A DataFrame of full values, which prints them rounded. `round` gives an ordinary one."""

    @property
    def _constructor(self) -> type["Summary"]:
        return Summary

    def round(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        return pd.DataFrame(self).round(*args, **kwargs)

    def __repr__(self) -> str:
        limit = pd.get_option("display.max_rows")
        is_cut = limit is not None and len(self) > limit
        return self._as_text().to_string(max_rows=limit, show_dimensions=is_cut)

    def _repr_html_(self) -> str | None:
        with pd.option_context("display.min_rows", None):
            return self._as_text()._repr_html_()

    def _as_text(self) -> pd.DataFrame:
        frame = pd.DataFrame(self)
        is_ours = {"mean", "sd"} <= set(frame.columns) and frame.columns.is_unique
        if not is_ours or any(dtype.kind != "f" for dtype in frame.dtypes):
            return frame
        return pd.DataFrame(map(_row_text, frame.to_dict("records")), frame.index, frame.columns)


def _row_text(row: dict[str, float]) -> dict[str, str]:
    bounds = [name for name in row if str(name).startswith(("hdi", "eti"))]
    width = abs(row[bounds[-1]] - row[bounds[0]]) if bounds else 4 * row["sd"]
    errors = [error for error in (row.get("mcse_mean", 0), width / _PARTS) if error > 0]
    error = min(errors, default=row["sd"] / _PARTS)
    text = {}
    for name, value in row.items():
        if name in ("mean", "sd", *bounds):
            text[name] = _rounded(value, error)
        elif str(name).startswith("mcse"):
            text[name] = _rounded(value, value / 10)
        else:
            text[name] = format(value, {"ess": ".0f", "r_h": ".2f"}.get(str(name)[:3], "g"))
    return text


def _rounded(value: float, error: float) -> str:
    """Write a value as far as the first digit of its error."""
    if not (math.isfinite(value) and 1e-15 * abs(value) < error < math.inf):
        return f"{value:.12g}"
    decimals = -math.floor(math.log10(error))
    value = round(value, decimals) + 0.0
    if decimals <= _MOST_DECIMALS and abs(value) < _LARGEST:
        return f"{value:.{max(decimals, 0)}f}"
    return f"{value:.{math.floor(math.log10(abs(value))) + decimals}e}" if value else "0"
