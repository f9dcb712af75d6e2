"""Writing LLVM IR as text, with Python's operators.

Vectors are explicit, so LLVM needs no vectoriser and compiles in milliseconds. It splits a
vector that is wider than the host's registers.
"""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

Operand: TypeAlias = "Lanes | float"

_NUMBERS = "tilde_numbers"
_SUFFIXES = {"double": "f64", "i64": "i64", "i32": "i32", "i1": "i1"}


def type_name(element: str, width: int) -> str:
    """Spell the LLVM type of `width` lanes; one lane is a scalar."""
    return element if width == 1 else f"<{width} x {element}>"


def _field(record: str, pointer: str, slot: int) -> str:
    return f"getelementptr {record}, ptr {pointer}, i32 0, i32 {slot}"


def _binary(on_floats: str, on_integers: str, swap: bool = False) -> Callable[..., Lanes]:
    def method(self: Lanes, other: Operand) -> Lanes:
        left, right = (self.like(other), self) if swap else (self, self.like(other))
        return left.binary(on_floats if self.element == "double" else on_integers, right)

    return method


def _comparison(on_floats: str, on_integers: str) -> Callable[..., Lanes]:
    def method(self: Lanes, other: Operand) -> Lanes:
        test = f"fcmp {on_floats}" if self.element == "double" else f"icmp {on_integers}"
        return self.code.assign(f"{test} {self}, {self.like(other).name}", "i1", self.width)

    return method


class Lanes:
    """A register of `width` doubles, integers or truth values.

    Arithmetic is exact IEEE: nothing is reordered or fused unless `fma` asks for it.
    """

    __slots__ = ("code", "element", "name", "type", "width")

    def __init__(self, code: Code, name: str, element: str, width: int) -> None:
        self.code, self.name, self.element, self.width = code, name, element, width
        self.type = type_name(element, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, value: Operand) -> Lanes:
        """Return a number as a constant of this type; a register passes through."""
        if isinstance(value, Lanes):
            return value
        return self.code.constant(value, self.element, self.width)

    def binary(self, instruction: str, other: Operand) -> Lanes:
        text = f"{instruction} {self}, {self.like(other).name}"
        return self.code.assign(text, self.element, self.width)

    __add__, __radd__ = _binary("fadd", "add"), _binary("fadd", "add", swap=True)
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swap=True)
    __mul__, __rmul__ = _binary("fmul", "mul"), _binary("fmul", "mul", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv", "sdiv"), _binary("fdiv", "sdiv", swap=True)
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, differs = _comparison("oeq", "eq"), _comparison("une", "ne")

    def __neg__(self) -> Lanes:
        if self.element != "double":
            return 0 - self
        return self.code.assign(f"fneg {self}", "double", self.width)

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __abs__(self) -> Lanes:
        return self.intrinsic("fabs")

    def intrinsic(self, name: str, *others: Operand) -> Lanes:
        """Call `llvm.<name>`, such as `sqrt`, `floor` or `copysign`, on this and `others`."""
        symbol = f"llvm.{name}.{self.suffix}"
        return self.code.call(symbol, [self, *map(self.like, others)], self.element, self.width)

    @property
    def suffix(self) -> str:
        """The tag by which an intrinsic's name selects this type."""
        return (f"v{self.width}" if self.width > 1 else "") + _SUFFIXES[self.element]

    def fma(self, factor: Operand, addend: Operand) -> Lanes:
        """Return `self * factor + addend`, rounded once where the host can."""
        return self.intrinsic("fmuladd", factor, addend)

    def sum(self, in_order: bool = False) -> Lanes:
        """Add the lanes, from the first to the last or in whatever order is quickest."""
        symbol = f"llvm.vector.reduce.fadd.{self.suffix}"
        flags = "" if in_order else "reassoc"
        return self.code.call(symbol, [self.code.constant(-0.0), self], flags=flags)

    def select(self, if_true: Operand, if_false: Operand) -> Lanes:
        """Choose lane by lane; two numbers give doubles."""
        registers = [arm for arm in (if_true, if_false) if isinstance(arm, Lanes)]
        model = registers[0] if registers else self.code.constant(0.0, "double", self.width)
        text = f"select {self}, {model.like(if_true)}, {model.like(if_false)}"
        return self.code.assign(text, model.element, self.width)

    def unless(self, rare: Lanes, instead: Callable[[], Operand]) -> Lanes:
        """Return these doubles, or others in a rare case.

        It is a branch, so that what follows need not wait for the test.
        """
        result = self.code.variable(self)
        with self.code.when(rare, rarely=True):
            self.code.write('call void asm sideeffect "", ""()')  # or LLVM makes it a select
            result.store(self.like(instead()))
        return result.load(self.width)

    def cast(self, instruction: str, element: str) -> Lanes:
        """Convert with `bitcast`, `sitofp`, `fptosi`, `sext` and so on."""
        text = f"{instruction} {self} to {type_name(element, self.width)}"
        return self.code.assign(text, element, self.width)

    def bits(self) -> Lanes:
        return self.cast("bitcast", "i64")

    def from_bits(self) -> Lanes:
        return self.cast("bitcast", "double")

    def lane(self, position: int) -> Lanes:
        if self.width == 1:
            return self
        return self.code.assign(f"extractelement {self}, i32 {position}", self.element, 1)

    def splat(self, width: int) -> Lanes:
        """Repeat a scalar in every lane."""
        if self.width == width:
            return self
        vector = type_name(self.element, width)
        if not self.name.startswith("%"):
            return Lanes(self.code, f"splat ({self})", self.element, width)
        first = self.code.assign(
            f"insertelement {vector} poison, {self}, i32 0", self.element, width
        )
        text = f"shufflevector {first}, {vector} poison, <{width} x i32> zeroinitializer"
        return self.code.assign(text, self.element, width)

    def offset(self, count: Operand, element: str = "double") -> Lanes:
        """Advance a pointer by `count` elements."""
        if not isinstance(count, Lanes):
            if count == 0:
                return self
            count = self.code.constant(count, "i64")
        return self.code.assign(f"getelementptr {element}, {self}, {count}", "ptr", count.width)

    def load(self, width: int = 1, element: str = "double") -> Lanes:
        """Read consecutive elements through a pointer."""
        text = f"load {type_name(element, width)}, {self}, align {4 if element == 'i32' else 8}"
        return self.code.assign(text, element, width)

    def store(self, value: Lanes) -> None:
        self.code.write(f"store {value}, {self}, align 8")


class Module(NamedTuple):
    """LLVM text, and the addresses of its symbols. One of them is that of `numbers`."""

    text: str
    addresses: dict[str, int]
    numbers: array[float]


class Code:
    """The body of a function under construction, and the subroutines that it calls."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._variables: list[str] = []
        self._declarations: dict[str, str] = {}
        self._subroutines: dict[Hashable, tuple[str, float]] = {}  # each one's name and work
        self._definitions: list[str] = []
        self._symbols: dict[int, str] = {}  # by address
        self._numbers: list[float] = []
        self._types: dict[str, str] = {}  # of the registers
        self._count = 0
        # Roughly how many instructions one call runs, and how often the current line runs.
        self.work = 0.0
        self.repeats = 1.0

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def write(self, line: str) -> None:
        self.lines.append(line)

    def assign(self, instruction: str, element: str, width: int = 1) -> Lanes:
        result = Lanes(self, self._fresh("%r"), element, width)
        self.lines.append(f"{result.name} = {instruction}")
        self._types[result.name] = result.type
        self.work += self.repeats * (1 + width // 9)
        return result

    def argument(self, name: str, element: str = "ptr") -> Lanes:
        """Refer to one of the function's arguments."""
        self._types[f"%{name}"] = element
        return Lanes(self, f"%{name}", element, 1)

    def constant(self, value: float, element: str = "double", width: int = 1) -> Lanes:
        if element == "double":
            text = "0x" + struct.pack(">d", value).hex()
        elif element == "ptr":
            text = "@" + self._symbols.setdefault(int(value), f"tilde_{len(self._symbols)}")
        else:
            text = str(bool(value)).lower() if element == "i1" else str(int(value))
        return Lanes(self, text, element, 1).splat(width)

    def datum(self, value: float) -> Lanes:
        """Return a number that may come from the data, and so is kept out of the text."""
        self._numbers.append(value)
        pointer = Lanes(self, f"@{_NUMBERS}", "ptr", 1).offset(len(self._numbers) - 1)
        return self.assign(f"load double, {pointer}, align 8, !invariant.load !{{}}", "double")

    def integers(self, values: Sequence[int]) -> Lanes:
        """Return a constant with a different integer in each lane."""
        if len(values) == 1:
            return self.constant(values[0], "i64")
        return Lanes(self, f"<{', '.join(f'i64 {v}' for v in values)}>", "i64", len(values))

    def pack(self, scalars: Sequence[Lanes]) -> Lanes:
        """Put scalars side by side in a vector."""
        if len(scalars) == 1:
            return scalars[0]
        vector = Lanes(self, "poison", scalars[0].element, len(scalars))
        for position, scalar in enumerate(scalars):
            text = f"insertelement {vector}, {scalar}, i32 {position}"
            vector = self.assign(text, vector.element, vector.width)
        return vector

    def variable(self, initial: Lanes) -> Lanes:
        """Return a pointer to a mutable local, which LLVM keeps in a register."""
        return self.variables([initial])

    def variables(self, initial: Sequence[Lanes]) -> Lanes:
        """Return a pointer to consecutive mutable locals of one type."""
        pointer = Lanes(self, self._fresh("%v"), "ptr", 1)
        self._types[pointer.name] = "ptr"
        self._variables.append(f"{pointer.name} = alloca [{len(initial)} x {initial[0].type}]")
        for position, value in enumerate(initial):
            pointer.offset(position, value.type).store(value)
        return pointer

    def call(
        self,
        function: str | int,
        arguments: Sequence[Lanes],
        element: str = "double",
        width: int = 1,
        flags: str = "",
    ) -> Lanes:
        """Call a function by symbol or by address; `element` may be "void"."""
        result = type_name(element, width)
        if isinstance(function, str):
            target = f"@{function}"
            types = ", ".join(argument.type for argument in arguments)
            self._declarations[function] = f"declare {result} {target}({types})"
        else:
            target = self.constant(function, "ptr").name
        text = f"call {flags} {result} {target}({', '.join(map(str, arguments))})"
        if element == "void":
            self.write(text)
            return Lanes(self, "poison", element, 1)
        return self.assign(text, element, width)

    @contextmanager
    def loop(
        self, start: Operand, stop: Operand, step: int = 1, trips: float = 1
    ) -> Iterator[Lanes]:
        """Repeat the block for each index of `range(start, stop, step)`, with `step > 0`.

        If an end is a register, `trips` estimates the number of repeats.
        """
        zero = self.constant(0, "i64")
        if (
            not isinstance(start, Lanes)
            and not isinstance(stop, Lanes)
            and 0 < stop - start <= step
        ):
            yield zero.like(start)
            return
        body, done = self._fresh("body"), self._fresh("done")
        counter = self.variable(zero.like(start))
        self.write(f"br {zero.like(start) < stop}, label %{body}, label %{done}\n{body}:")
        index = counter.load(element="i64")
        outer = self.repeats
        known = not isinstance(start, Lanes) and not isinstance(stop, Lanes)
        self.repeats *= (stop - start) / step if known else trips  # type: ignore[operator,assignment]
        yield index
        self.repeats = outer
        following = index + step
        counter.store(following)
        self.write(f"br {following < stop}, label %{body}, label %{done}\n{done}:")

    @contextmanager
    def when(self, condition: Lanes, rarely: bool = False) -> Iterator[None]:
        """Run the block only if a scalar condition holds."""
        body, done = self._fresh("then"), self._fresh("done")
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.write(f"br {condition}, label %{body}, label %{done}{weights}\n{body}:")
        yield
        self.write(f"br label %{done}\n{done}:")

    @contextmanager
    def forever(self, trips: float = 1) -> Iterator[Callable[[Lanes], None]]:
        """Repeat the block, about `trips` times. It gets a function that leaves if a test holds."""
        body, done = self._fresh("body"), self._fresh("done")

        def leave_if(condition: Lanes) -> None:
            rest = self._fresh("rest")
            self.write(f"br {condition}, label %{done}, label %{rest}\n{rest}:")

        self.write(f"br label %{body}\n{body}:")
        outer, self.repeats = self.repeats, self.repeats * trips
        yield leave_if
        self.repeats = outer
        self.write(f"br label %{body}\n{done}:")

    def subroutine(
        self, key: Hashable, arguments: Sequence[Lanes], write: Callable[..., None]
    ) -> None:
        """Call a function whose body is `write(*parameters)`, which runs once for each key.

        The body may use the workspace and constants, but no other register of its caller.
        """
        workspace = self.argument("workspace")
        if key not in self._subroutines:
            name, caller = self._fresh("@f"), (self.lines, self._variables, self.work, self.repeats)
            self.lines, self._variables, self.work, self.repeats = [], [], 0.0, 1.0
            parameters = [self.argument(f"a{i}", x.element) for i, x in enumerate(arguments)]
            write(*parameters)
            self.write("ret void")
            signature = ", ".join(map(str, [workspace, *parameters]))
            self._definitions.append(self._definition(f"internal void {name}({signature})"))
            self._subroutines[key] = name, self.work
            self.lines, self._variables, self.work, self.repeats = caller
        name, work = self._subroutines[key]
        self.write(f"call void {name}({', '.join(map(str, [workspace, *arguments]))})")
        self.work += self.repeats * work

    @contextmanager
    def outlined(self, runner: int, count: int) -> Iterator[Lanes]:
        """Make the block a function of an integer, and have it called for each of `range(count)`.

        `runner` is the address of what takes that function, the registers it reads, and `count`.
        """
        known, caller = set(self._types), (self.lines, self._variables, self.repeats)
        self.lines, self._variables, self.repeats = [], [], self.repeats * count
        yield Lanes(self, "%pass", "i64", 1)
        used = dict.fromkeys(re.findall(r"%\w+", "\n".join(self.lines)))
        captured = {name: self._types[name] for name in used if name in known}
        record, function = f"{{{', '.join(captured.values())}}}", self._fresh("@f")
        for slot, (name, kind) in enumerate(captured.items()):
            self._variables.append(f"{name}.at = {_field(record, '%captures', slot)}")
            self._variables.append(f"{name} = load {kind}, ptr {name}.at")
        self.write("ret void")
        signature = f"internal void {function}(ptr %captures, i64 %pass)"
        self._definitions.append(self._definition(signature))
        self.lines, self._variables, self.repeats = caller
        captures = Lanes(self, self._fresh("%v"), "ptr", 1)
        self._variables.append(f"{captures.name} = alloca {record}")
        for slot, (name, kind) in enumerate(captured.items()):
            self.write(
                f"store {kind} {name}, {self.assign(_field(record, captures.name, slot), 'ptr')}"
            )
        arguments = [Lanes(self, function, "ptr", 1), captures, self.constant(count, "i64")]
        self.call(runner, arguments, "void")

    def _definition(self, signature: str) -> str:
        head = f"define {signature} nounwind #0 {{\nentry:"
        return "\n".join([head, *self._variables, *self.lines, "}"])

    def module(self, signature: str) -> Module:
        """Return the whole module, given a signature such as `void @main(ptr %x)`."""
        numbers = array("d", [*self._numbers, 0.0])  # An empty one would have no address.
        addresses = {symbol: address for address, symbol in self._symbols.items()}
        addresses[_NUMBERS] = numbers.buffer_info()[0]
        parts = [
            *(f"@{symbol} = external global [0 x i8]" for symbol in addresses),
            *self._declarations.values(),
            *self._definitions,
            self._definition(signature),
            'attributes #0 = { "prefer-vector-width"="512" }',
        ]
        return Module("\n".join(parts), addresses, numbers)
