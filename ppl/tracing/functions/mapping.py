"""NumPy's ways of applying a user's function to each part of an array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.tracing.array import as_array
from ppl.tracing.functions.creation import array
from ppl.tracing.interception import resolve
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown


# Always, because the function may read parameters that are not among its arguments.
@implements("numpy.apply_along_axis", always=True)
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    rows, function = np.moveaxis(as_array(arr), axis, -1), resolve(func1d)
    results = array([function(rows[i], *args, **kwargs) for i in np.ndindex(rows.shape[:-1])])
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    made = np.arange(rows.ndim - 1, results.ndim)
    return np.moveaxis(results, made.tolist(), (made - (rows.ndim - 1) + axis % rows.ndim).tolist())


@implements("numpy.vectorize.__call__", always=True)
def vectorized(self: Any, *args: Any, **kwargs: Any) -> Any:
    if self.signature or self.excluded or kwargs or not callable(self.pyfunc):
        return self(*args, **kwargs)
    arrays, function = np.broadcast_arrays(*map(as_array, args)), resolve(self.pyfunc)
    shape = arrays[0].shape
    results = [function(*(x[i] for x in arrays)) for i in np.ndindex(shape)]
    if any(isinstance(result, tuple) for result in results):
        refuse_unknown("numpy.vectorize, for a function with several results")
    # As in NumPy, the first result sets the type of them all.
    dtype = self.otypes[0] if self.otypes else as_array(results[0]).dtype
    return array(results, dtype).reshape(shape)
