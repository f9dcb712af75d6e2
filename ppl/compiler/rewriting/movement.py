"""Rules that avoid moving or repeating elements."""

import numpy as np

from ppl.compiler.rewriting.builder import Rules
from ppl.primitives.core import Array, Shape, size_of
from ppl.primitives.elementwise import Elementwise
from ppl.primitives.graph import Node, is_a
from ppl.primitives.linalg import matmul, transposed
from ppl.primitives.structure import (
    broadcast,
    broadcasted,
    concatenate,
    gather,
    is_identity,
    picked,
    positions,
    reshape,
    reshaped,
    scatter,
    starts_of,
)

MOVEMENT = Rules()

# Fewer elements than this are copied in no time.
_LARGE_JOIN = 1000


def compact(constant: Array) -> Array:
    """Shrink to length 1 each axis along which a constant repeats."""
    array = np.asarray(constant)
    for axis, length in enumerate(array.shape):
        bits = array.view(np.int64)  # so that NaN equals NaN
        first = bits[(slice(None),) * axis + (slice(1),)]
        corner = tuple(-1 if other == axis else 0 for other in range(array.ndim))
        if length > 1 and bits[corner] == first.flat[0] and (bits == first).all():
            array = first.view(array.dtype)
    return constant if array.shape == np.shape(constant) else array


def thin(x: Array) -> Array:
    """Return the least array that broadcasts to `x`."""
    if not x.shape:
        return x
    x = x.args[0] if is_a(x, broadcast) else x if isinstance(x, Node) else compact(x)
    shape = x.shape
    while shape[:1] == (1,):
        shape = shape[1:]
    return reshaped(x, shape)


def _is_thin(x: Array) -> bool:
    return not x.shape or (isinstance(x, Node) and x.shape[0] > 1 and x.primitive is not broadcast)


@MOVEMENT.on(Elementwise)
def _broadcast_last(node: Node, *args: Array) -> Array:
    if not node.shape or all(map(_is_thin, args)):
        return None
    thinned = [thin(x) for x in args]
    if any(a.shape != b.shape for a, b in zip(args, thinned, strict=True)):
        return node.primitive(*thinned)
    return None


@MOVEMENT.on(broadcast)
def _broadcast_once(node: Node, x: Node, shape: Shape) -> Array:
    if x.size == node.size:
        return reshaped(x, shape)
    return thin(x) if thin(x) is not x else None


@MOVEMENT.on(reshape)
def _reshape_once(node: Node, x: Node, shape: Shape) -> Array:
    if x.shape == shape:
        return x
    if is_a(x, reshape):
        return reshaped(x.args[0], shape)
    if is_a(x, gather):
        return gather(x.args[0], reshaped(x.args[1], shape))
    if is_a(x, broadcast):
        return picked(x.args[0], _origins(x).reshape(shape))
    return None


def _origins(repeated: Node) -> np.ndarray:
    """Say which element of a broadcast's argument each of its own elements is."""
    return np.broadcast_to(positions(repeated.args[0].shape), repeated.shape)


@MOVEMENT.on(gather)
def _gather_at_source(node: Node, x: Array, index: Array) -> Array:
    if is_a(x, reshape):
        return gather(x.args[0], index)
    if isinstance(index, Node):
        return None
    index = np.asarray(index, np.intp)
    if is_identity(index, x.size):
        return reshaped(x, node.shape)
    if is_a(x, broadcast):
        return gather(x.args[0], _origins(x).flat[index.ravel()].reshape(index.shape))
    if is_a(x, gather):
        return gather(x.args[0], gather(x.args[1], index))
    if (least := compact(index)) is not index:
        return gather(x, least)
    return _gather_from_pieces(x, index) if is_a(x, concatenate) else None


def _gather_from_pieces(joined: Node, index: np.ndarray) -> Array:
    """Skip the concatenation, if the index visits its pieces in a few stretches."""
    starts, flat = starts_of(joined.args), index.ravel()
    owners = np.searchsorted(starts, flat, side="right") - 1
    cuts = np.flatnonzero(np.diff(owners)) + 1
    if len(cuts) > 2 * len(starts):
        # Or else join only what is read, if that is a small part, as of a loop's memory.
        is_read = np.bincount(flat, minlength=joined.size) > 0
        if joined.size < _LARGE_JOIN + 4 * np.count_nonzero(is_read):
            return None
        return gather(gather(joined, np.flatnonzero(is_read)), np.cumsum(is_read)[index] - 1)
    stretches = [
        picked(joined.args[owner], part - starts[owner])
        for owner, part in zip(owners[[0, *cuts]], np.split(flat, cuts), strict=True)
    ]
    return reshaped(concatenate(*stretches), index.shape)


@MOVEMENT.on(concatenate)
def _concatenate_once(node: Node, *pieces: Array) -> Array:
    if len(pieces) == 1:
        return reshaped(pieces[0], node.shape)
    flat: list[Array] = []
    for piece in pieces:
        piece = piece.args[0] if is_a(piece, reshape) else piece
        flat += piece.args if is_a(piece, concatenate) else [piece] if size_of(piece) else []
    if len(flat) != len(pieces) or any(a is not b for a, b in zip(flat, pieces, strict=True)):
        return concatenate(*flat)
    if all(piece is pieces[0] for piece in pieces):
        return reshaped(broadcasted(pieces[0], (len(pieces), *pieces[0].shape)), node.shape)
    if all(_is_fixed_gather(piece) and piece.args[0] is pieces[0].args[0] for piece in pieces):
        return gather(
            pieces[0].args[0], np.concatenate([piece.args[1] for piece in pieces], axis=None)
        )
    return None


def _is_fixed_gather(x: Array) -> bool:
    return is_a(x, gather) and not isinstance(x.args[1], Node)


@MOVEMENT.on(scatter)
def _scatter_as_permutation(node: Node, values: Array, index: Array, size: int) -> Array:
    if (
        isinstance(index, Node)
        or index.size != size
        or not np.bincount(np.ravel(index), minlength=size).all()
    ):
        return None
    return picked(values, np.argsort(index, axis=None))


@MOVEMENT.on(matmul)
def _one_product(node: Node, a: Array, b: Array) -> Array:
    """Make a batch of products by one matrix into one product, with a vector on the right."""
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if len(node.shape) > 2 and b.size == inner * columns:
        product = matmul(reshaped(a, (a.size // inner, inner)), reshaped(b, (inner, columns)))
        return reshaped(product, node.shape)
    if len(node.shape) > 2 and a.size == rows * inner and columns == 1:
        product = matmul(
            reshaped(b, (b.size // inner, inner)), transposed(reshaped(a, (rows, inner)))
        )
        return reshaped(product, node.shape)
    if len(node.shape) == 2 and rows == 1 and columns > 1:
        return reshaped(matmul(transposed(b), reshaped(a, (inner, 1))), node.shape)
    return None
