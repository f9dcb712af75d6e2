"""Find the name that an expression is about to be assigned to, without the source."""

import dis
from functools import lru_cache
from types import CodeType, FrameType

_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
_PADDING = {"EXTENDED_ARG", "NOP"}


def assigned_name(frame: FrameType) -> str | None:
    """Return `name` if the frame is evaluating the last operation of `name = ...`."""
    return _stored_after(frame.f_code, frame.f_lasti)


@lru_cache(maxsize=1024)
def _stored_after(code: CodeType, offset: int) -> str | None:
    start = offset + 1
    for instruction in dis.get_instructions(code):
        if instruction.offset < start or instruction.opname in _PADDING:
            continue
        if instruction.opname == "JUMP_FORWARD":  # Out of one arm of a conditional expression.
            start = instruction.argval
        elif instruction.opname.startswith(_STORES):
            # From Python 3.13 a store may be fused with the next instruction, and has both names.
            name = instruction.argval
            return name[0] if isinstance(name, tuple) else name
        else:
            break
    return None
