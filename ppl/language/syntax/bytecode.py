"""Find the name that an expression is about to be assigned to, without the source."""

import dis
from bisect import bisect_left
from functools import lru_cache
from types import CodeType, FrameType

_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
_PADDING = {"EXTENDED_ARG", "NOP"}


def assigned_name(frame: FrameType) -> str | None:
    """Return `name` if the frame is evaluating the last operation of `name = ...`."""
    instructions = _instructions(frame.f_code)
    offset = frame.f_lasti + 1
    while (index := bisect_left(instructions, offset, key=lambda i: i.offset)) < len(instructions):
        following = instructions[index]
        if following.opname != "JUMP_FORWARD":  # That leaves an arm of a conditional expression.
            # From Python 3.13 a store may be fused with the next instruction, and has both names.
            name = following.argval[0] if following.opname.count("FAST") > 1 else following.argval
            return name if following.opname.startswith(_STORES) else None
        offset = following.argval
    return None


@lru_cache(maxsize=64)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [i for i in dis.get_instructions(code) if i.opname not in _PADDING]
