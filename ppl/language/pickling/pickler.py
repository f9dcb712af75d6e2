"""cloudpickle, which sends by value what cannot be imported, with what a model needs besides.

That is the text that its statements are rewritten from, and the file names that errors point to.
"""

import copyreg
import io
import marshal
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np

from ppl.language.data.arrays import frozen_copy
from ppl.language.pickling import PickledByValue
from ppl.tracing.source import adopt_source, source_of


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self._texts: dict[str, str] = {}  # One object for equal texts, so each is written once.

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, PickledByValue):  # Its own reduction would start another pickle.
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        if isinstance(value, CodeType):
            text = source_of(value)
            return _code, (marshal.dumps(value), self._texts.setdefault(text, text))
        if isinstance(value, np.recarray) and not value.flags.writeable:
            return _records, (np.asarray(value),)  # Only a plain array stays read-only by itself.
        if isinstance(value, Exception) and isinstance(type(value).__init__, FunctionType):
            # Python would pass the finished message to a constructor that expects something else.
            return _exception, (type(value), value.args), vars(value)
        return super().reducer_override(value)


def _code(data: bytes, text: str) -> CodeType:
    code = marshal.loads(data)
    adopt_source(code, text)
    return code


def _records(array: np.ndarray) -> np.ndarray:
    return frozen_copy(array).view(np.recarray)


def _exception(kind: type[Exception], args: tuple[Any, ...]) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    return error
