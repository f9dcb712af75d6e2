"""Other libraries' arrays, whose arithmetic may mean something that a traced array's does not."""

import sys
from typing import Any

import numpy as np

from ppl.tracing.runs import refuse_to_drop, refuse_unknown, state


def require_ordinary(x: Any) -> None:
    """Refuse an operand that would lose its meaning as a plain array."""
    if isinstance(x, np.ndarray) and np.any(getattr(x, "mask", False)):
        refuse_unknown("arithmetic with a masked array")
    if is_sparse(x):
        refuse_to_drop(
            "a value that depends on a parameter meets a sparse matrix outside a product",
            "Write a * (S @ x) for (a * S) @ x, or use S.toarray()",
        )
    if state.run and hasattr(type(x), "iloc") and not isinstance(x, np.ndarray):
        _require_aligned(x.index, state.run.row_labels)
    if isinstance(x, np.matrix):
        refuse_unknown("arithmetic with a numpy.matrix")


def is_sparse(x: object) -> bool:
    """Tell whether something is one of SciPy's sparse matrices, without importing SciPy."""
    return hasattr(type(x), "tocoo") and sys.modules["scipy.sparse"].issparse(x)


def _require_aligned(labels: Any, seen: dict[int, Any]) -> None:
    """pandas pairs rows by label, but a traced array pairs them by position."""
    first = seen.setdefault(len(labels), labels)
    if not labels.equals(first) and labels.isin(first).any():
        refuse_to_drop(
            "a value that depends on a parameter meets pandas objects whose indexes differ",
            "Align them and convert them with .to_numpy()",
        )
