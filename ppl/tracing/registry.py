"""Which functions of NumPy, SciPy and Python have a traced version.

They are listed by name and found by identity, so that SciPy is never imported for the table's
sake and nothing is patched.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    """A traced version. Unless `always`, it is needed only if an argument carries a derivative.

    `precise` is what a plain run calls in its place inside `precision.precisely`.
    """

    name: str
    implementation: Callable[..., Any]
    always: bool
    precise: Callable[..., Any] | None = None


RULES: dict[str, Rule] = {}
# These subpackages of SciPy have their rules in `ppl.scipy_rules`, which waits until one is needed.
_WAITING = {"integrate", "interpolate", "optimize", "stats"}


def implements(
    *names: str, always: bool = False, precise: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Register the traced version of functions such as "numpy.sum" or "numpy.add.at"."""

    def register(implementation: Function) -> Function:
        for name in names:
            RULES[name] = _unmatched[name] = Rule(name, implementation, always, precise)
        _seen[0] = 0
        return implementation

    return register


_unmatched: dict[str, Rule] = {}
_by_identity: dict[int, tuple[object, Rule]] = {}
_seen = [0]  # how many modules there were at the last match
_lock = threading.Lock()


def rule_for(function: object) -> Rule | None:
    """Return the function's traced version, if it has one."""
    if _seen[0] != len(sys.modules):
        _match_imported()
    found = _by_identity.get(id(function))
    if found is None and _load_rules(str(getattr(function, "__module__", ""))):
        return rule_for(function)
    return found[1] if found else None


def _load_rules(module: str) -> bool:
    if not module.startswith("scipy.") or (package := module.split(".")[1]) not in _WAITING:
        return False
    importlib.import_module(f"ppl.scipy_rules.{package}")
    _WAITING.discard(package)
    return True


def _match_imported() -> None:
    with _lock:
        count = len(sys.modules)
        for name in list(_unmatched):
            if (function := _imported(name)) is not None:
                _by_identity[id(function)] = function, _unmatched.pop(name)
        _seen[0] = count


def _imported(name: str) -> Any:
    """Return a module's function or class, or a class's method, if it has been imported."""
    owner, _, attribute = name.rpartition(".")
    if owner in sys.modules:
        return vars(sys.modules[owner]).get(attribute)
    kind = _imported(owner) if owner else None
    return getattr(kind, attribute, None) if isinstance(kind, type) else None
