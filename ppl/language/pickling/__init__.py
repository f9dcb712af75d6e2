"""Sending models, and whatever holds them, to another process."""

import io
import pickle
import sys
from typing import Any, Self

PYTHON = "{}.{}".format(*sys.version_info)


class PickledByValue:
    """Pickles with the code, source and globals that it needs. A copy is itself."""

    def __reduce__(self) -> tuple[Any, ...]:
        return loads, (dumps(self),)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__


def dumps(value: object) -> bytes:
    """Pickle `value` for `loads`, or say what in it cannot travel."""
    from ppl.language.pickling.pickler import Pickler  # cloudpickle is slow to import.

    file = io.BytesIO()
    try:
        Pickler(file).dump(value)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise pickle.PicklingError(
            f"The model cannot be sent to another process: {error}.\n"
            "Its arguments travel with it, and so does every global that it or its helpers "
            "read. Keep open files, locks and connections out of them."
        ) from error
    return PYTHON.encode() + b" " + file.getbuffer()


def loads(data: bytes) -> Any:
    """Rebuild what `dumps` was given. As with any pickle, `data` must be trusted."""
    version, _, body = data.partition(b" ")
    if version.decode() != PYTHON:  # Another version's bytecode could crash this one.
        raise pickle.UnpicklingError(
            f"The model was pickled by Python {version.decode()}, but this is {PYTHON}.\n"
            "Use the same version in both places."
        )
    return pickle.loads(body)
