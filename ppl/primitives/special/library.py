"""Declaring a primitive whose values come from SciPy, without importing SciPy until then."""

import ctypes
import re
from collections.abc import Callable
from typing import Any, NoReturn

from ppl.primitives.core import Array
from ppl.primitives.elementwise import Elementwise, Partial

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def from_scipy(name: str, *partials: Partial, **options: Any) -> Elementwise:
    """Declare `scipy.special.<name>`. Unless `native` is given, compiled code calls SciPy's C."""

    def evaluate(*args: Array) -> Array:
        from scipy import special

        return getattr(special, name)(*args)

    options.setdefault("native", lambda: c_address(name, len(partials)))
    return Elementwise(name, evaluate, *partials, **options)


def c_address(name: str, arity: int) -> int:
    """Return the address of SciPy's version of a function for `arity` doubles and a flag."""
    from scipy.special import cython_special

    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    # Each version of a generic function has a numbered prefix, which changes between releases.
    pattern = re.compile(rf"(__pyx_fuse(_\d+)+)?{name}")
    for symbol, capsule in cython_special.__pyx_capi__.items():
        if pattern.fullmatch(symbol) and capsule_name(capsule) == signature:
            return capsule_pointer(capsule, signature)
    raise LookupError(f"This SciPy has no C function {name} of type {signature.decode()}.")


def unknown(what: str) -> Callable[..., NoReturn]:
    """Return a partial that raises, for a derivative that exists but has no rule here."""

    def partial(*_: Array) -> NoReturn:
        raise NotImplementedError(f'There is no rule for {what}. Use ad="finite".')

    return partial
