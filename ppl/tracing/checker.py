"""What a plain run of rewritten code tells to whoever checks it."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol


class Checker(Protocol):
    """Carries out each kind of expression as Python would, and may take note of it or refuse it."""

    def stand_in(self, function: Any) -> Callable[..., Any] | None:
        """Return what to call in place of a function, if anything."""

    def operate(self, operation: Callable[..., Any], /, *operands: Any) -> Any:
        """Apply an arithmetic operator."""

    def compare(self, test: Callable[..., Any], /, *operands: Any) -> Any:
        """Apply `==`, `!=`, `in` or `not in`."""

    def read(self, holder: Any, key: Any, holder_text: str, key_text: str) -> Any:
        """Return `holder[key]`. The texts are those of the source."""

    def transposed(self, holder: Any) -> Any:
        """Return `holder.T`."""

    def tested(self, value: Any) -> Any:
        """Pass on a condition, or one side of a comparison."""

    def storing(self, value: Any, holder: Any, name: str) -> Any:
        """Pass on the value in `name[key] = value`."""

    def writing(self, key: Any, holder: Any) -> Any:
        """Pass on the key there."""

    def passes(self, items: Iterable[Any]) -> Iterable[Any]:
        """Pass on what a loop goes through."""

    def skim_tested(self, value: Any) -> None:
        """Hear of what `tested` would get, in the passes of a loop that is skimmed."""

    def skim_read(self, key: Any) -> None:
        """Hear of the key that `read` would get there."""

    def rebound(self, old: Any, new: Any) -> None:
        """Hear what a variable held before those passes, and after them."""
