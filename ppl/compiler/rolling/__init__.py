"""Turning a recording's unrolled Python loops back into array operations and native loops."""

from ppl.compiler.rolling.groups import rolled

__all__ = ["rolled"]
