"""Sort the exceptions that a model's own code raises."""

import dis
import re
import traceback
from types import TracebackType

import numpy as np

from ppl.errors import Location, ModelError, is_ours, is_user_file
from ppl.language.checking.call_advice import advice_for
from ppl.language.messages import fault, words_at
from ppl.language.model import Model

# How `math` and SciPy say what NumPy says with NaN.
_DOMAIN = re.compile(
    "math domain error|expected a .*(input|number)|must not contain infs or NaNs"
    "|must have different signs|a and b must bracket|solver cannot continue|Invalid function value"
    "|[Ff]ailed to converge after|Derivative was zero|^Tolerance of .* reached"
    "|`y0` must be finite|`t_eval` are not within|`y` must contain only finite"
    "|in x_new is (above|below)|requested xi is out of bounds"
)
_UNFIT = re.compile(r"None|'str'|ufunc|sequence|expected a number")


def is_numerical(error: BaseException) -> bool:
    """Tell whether an exception only means that the density has no value at this point."""
    if isinstance(error, np.linalg.LinAlgError):
        return not re.search("dimension|square", str(error))
    return isinstance(error, OverflowError) or (
        type(error) in (ValueError, RuntimeError) and bool(_DOMAIN.search(str(error)))
    )


def is_read_only(error: BaseException) -> bool:
    return type(error) is ValueError and bool(re.search("read-?only", str(error)))


def blame(error: BaseException, model: Model) -> TracebackType | None:
    """Return the innermost entry of a traceback that is in the user's code."""
    file = model._definition._function.__code__.co_filename
    found, entry = None, error.__traceback__
    while entry:
        name = entry.tb_frame.f_code.co_filename
        if (name == file or is_user_file(name)) and not is_ours(entry.tb_frame):
            found = entry
        entry = entry.tb_next
    return found


def as_model_error(error: Exception, model: Model) -> ModelError | None:
    """Restate a fault of shapes, indexes or data at its line. Other exceptions give None."""
    entry = blame(error, model)
    if entry is None or isinstance(error, ModelError):
        return None
    if restated := vars(error).get("restated"):
        return restated.with_traceback(error.__traceback__)
    code = entry.tb_frame.f_code
    if code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]:
        return None  # The user raised it on purpose, so it needs no explanation.
    location = Location(code.co_filename, entry.tb_lineno)
    words = words_at(location) or model._arguments.keys()
    unfit = [
        f"The argument {name} is {'None' if value is None else f'text, {value!r}'}."
        for name, value in model._arguments.items()
        if isinstance(value, str | None) and name in words
    ]
    message = str(error).strip()
    if is_numerical(error):
        advice = "It fails at every point that was tried. A covariance may need a small diagonal."
    elif isinstance(error, TypeError | AttributeError) and unfit and _UNFIT.search(message):
        advice = " ".join([*unfit, "Data must be numbers."])
    elif isinstance(error, TypeError | AttributeError) and (known := advice_for(error)):
        advice = known
    elif isinstance(error, TypeError) and _is_from_a_distribution(entry):
        message, _, advice = message.partition("\n")
        advice = advice or "Check the arguments on that line."
    elif isinstance(error, IndexError):
        advice = "Indexes are integers that count from 0."
    elif type(error) is ValueError or isinstance(error, np.linalg.LinAlgError):
        arrays = {k: v for k, v in entry.tb_frame.f_locals.items() if isinstance(v, np.ndarray)}
        shapes = [f"{name} {array.shape}" for name, array in arrays.items() if name in words]
        advice = "Check the shapes and values on that line"
        advice += f": {', '.join(shapes)}." if shapes else "."
    else:
        return None
    problem = f"{type(error).__name__} in the model: {message}"
    return fault(location, problem, advice).with_traceback(error.__traceback__)


def _is_from_a_distribution(entry: TracebackType) -> bool:
    *_, (frame, _) = traceback.walk_tb(entry)
    return frame.f_globals.get("__name__", "").startswith("distributions.")
