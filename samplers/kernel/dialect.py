"""The small part of numba that the kernel is written in: raw pointers, SIMD blocks and structs.

Arrays would bring reference counts and exceptions, and with them numba's runtime library.
"""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from samplers.kernel import layout
from samplers.kernel.layout import LANES

# Annotations for kernel code, whose types numba infers.
Pointer = Any
Block = Any

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


def native(function: Callable) -> Any:
    """Mark a function as part of the kernel."""
    bare: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", **bare)


class BlockType(types.Type):
    """LANES doubles, with elementwise `+`, `-` and `*` among themselves and with floats."""


class StructType(types.Type):
    """A pointer to one of the structures in `layout`, whose fields are attributes."""

    def __init__(self, structure: type[ctypes.Structure]) -> None:
        super().__init__(structure.__name__)
        self.structure = structure


block_type, chain_type = BlockType("Block"), StructType(layout.ChainMemory)
register_model(StructType)(models.OpaqueModel)


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _define_arithmetic(operation: Callable, instruction: str) -> None:
    pairs = [(block_type, block_type), (types.float64, block_type), (block_type, types.float64)]

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vectors = [_as_vector(builder, operand) for operand in operands]
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    type_callable(operation)(lambda _: lambda a, b: block_type if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(lower)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable], Any]:
    """Make a kernel function of one that emits LLVM from `(builder, *operands)`."""

    def define(emit: Callable) -> Any:
        def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return emit(builder, *operands)

        def resolve(typing_context: Any, *arguments: Any) -> Any:
            packed = types.StarArgTuple.from_types(parameters)
            return result(packed), lambda c, b, s, a: lower(c, b, s, cgutils.unpack_tuple(b, a[0]))

        return intrinsic(resolve)

    return define


_BLOCKS, _DOUBLES = types.CPointer(block_type), types.CPointer(types.float64)


@_instruction(block_type, types.float64)
def broadcast(builder: Any, value: Any) -> Any:
    """Return a block with `value` in every lane."""
    return _as_vector(builder, value)


@_instruction(types.float64, block_type)
def total(builder: Any, block: Any) -> Any:
    """Return the sum of a block's lanes, added pairwise."""
    half = LANES // 2
    while half:
        shifted = ir.VectorType(_INDEX, LANES)([(lane + half) % LANES for lane in range(LANES)])
        block = builder.fadd(block, builder.shuffle_vector(block, block, shifted))
        half //= 2
    return builder.extract_element(block, _INDEX(0))


@_instruction(types.float64, types.float64)
def sqrt(builder: Any, value: Any) -> Any:
    """Return the square root. numba's own is a library call, which stops a loop vectorising."""
    return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [_DOUBLE]), [value])


@_instruction(types.int64, types.int64)
def trailing_zeros(builder: Any, value: Any) -> Any:
    """Return how often 2 divides a positive integer."""
    return builder.cttz(value, cgutils.true_bit)


@_instruction(_DOUBLES, _BLOCKS)
def numbers(builder: Any, blocks: Any) -> Any:
    """Return the same address, to be indexed number by number."""
    return builder.bitcast(blocks, _DOUBLE.as_pointer())


@_instruction(_BLOCKS, chain_type, types.int64)
def row(builder: Any, chain: Any, index: Any) -> Any:
    """Return the address of a row in the chain's table of vectors."""
    table = builder.load(_field(builder, chain, "vectors", _VECTOR.as_pointer()))
    blocks = builder.load(_field(builder, chain, "blocks", ir.IntType(64)))
    return builder.gep(table, [builder.mul(index, blocks)])


@_instruction(types.float64, chain_type, _BLOCKS, _BLOCKS)
def call_density(builder: Any, chain: Any, position: Any, gradient: Any) -> Any:
    """Return the log density at `position`, and write its gradient."""
    signature = ir.FunctionType(_DOUBLE, [position.type, gradient.type, cgutils.voidptr_t])
    density = builder.load(_field(builder, chain, "density", signature.as_pointer()))
    workspace = builder.load(_field(builder, chain, "workspace", cgutils.voidptr_t))
    return builder.call(density, [position, gradient, workspace])


@_instruction(types.boolean, chain_type)
def is_stopped(builder: Any, chain: Any) -> Any:
    """Return whether any thread has set the stop flag."""
    word = ir.IntType(64)
    flag = builder.load(_field(builder, chain, "stop", word.as_pointer()))
    return builder.icmp_signed("!=", builder.load_atomic(flag, "monotonic", 8), word(0))


_NUMBA_TYPES = {
    ctypes.c_int64: types.int64,
    ctypes.c_uint64: types.uint64,
    ctypes.c_double: types.float64,
    layout.Blocks: _BLOCKS,
    layout.Doubles: _DOUBLES,
}


def _field_type(struct: StructType, name: str) -> Any:
    kind = next(field[1] for field in struct.structure._fields_ if field[0] == name)
    return StructType(kind) if issubclass(kind, ctypes.Structure) else _NUMBA_TYPES[kind]


def _field(builder: Any, base: Any, name: str, llvm_type: Any, struct: Any = chain_type) -> Any:
    address = builder.gep(base, [_INDEX(getattr(struct.structure, name).offset)])
    return builder.bitcast(address, llvm_type.as_pointer())


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: Any, name: str) -> Any:  # type: ignore[override]
        return _field_type(struct, name)


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: Any, base: Any, name: str) -> Any:
    kind = _field_type(struct, name)
    if isinstance(kind, StructType):
        return _field(builder, base, name, ir.IntType(8), struct)
    return builder.load(_field(builder, base, name, context.get_value_type(kind), struct))


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, operands: Any, name: str) -> None:
    (base, value), (struct, given) = operands, signature.args
    value = context.cast(builder, value, given, _field_type(struct, name))
    builder.store(value, _field(builder, base, name, value.type, struct))
