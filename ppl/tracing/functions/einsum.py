"""Einstein summation, as a sequence of batched matrix products."""

import itertools
import math
import string
from typing import Any, NamedTuple

import numpy as np

from ppl.tracing.array import Traced, as_array, dtype_of, is_live, plain_of
from ppl.tracing.registry import implements

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """An array, with a different label for each axis."""

    array: Any
    labels: str


# Always, because with one operand and no sum the result is a view that may be written to.
@implements("numpy.einsum", always=True)
def einsum(*operands: Any, optimize: Any = False, **options: Any) -> Any:
    if options or (len(operands) > 2 and not is_live(operands)):
        return np.einsum(*map(_constant, operands), optimize=optimize, **options)
    arrays, inputs, output = _parse(operands)
    sizes: dict[str, int] = {}
    for array, labels in zip(arrays, inputs, strict=True):
        for label, length in zip(labels, array.shape, strict=True):
            [sizes[label]] = np.broadcast_shapes(sizes.get(label, 1), length)
    dtype, terms = dtype_of(*arrays), []
    for array, labels in zip(arrays, inputs, strict=True):
        array = array if dtype_of(array) == dtype else array.astype(dtype)
        array, labels = _arranged(_Term(array, labels), "".join(dict.fromkeys(labels)))
        shape = tuple(sizes[label] for label in labels)
        terms.append(
            _Term(array if array.shape == shape else np.broadcast_to(array, shape), labels)
        )
    while len(terms) > 1:
        # Contract first the pair that leaves the smallest array.
        pairs = {
            (i, j): set(output).union(*(t.labels for k, t in enumerate(terms) if k not in (i, j)))
            & set(terms[i].labels + terms[j].labels)
            for i, j in itertools.combinations(range(len(terms)), 2)
        }
        i, j = min(pairs, key=lambda pair: math.prod(sizes[label] for label in pairs[pair]))
        second, first = terms.pop(j), terms.pop(i)
        terms.append(_contracted(first, second, pairs[i, j], sizes))
    return _arranged(_summed(terms[0], set(output)), output).array[()]


def _constant(x: Any) -> Any:
    return np.asarray(as_array(x)) if is_live(x) else plain_of(x)


def _parse(operands: tuple[Any, ...]) -> tuple[list[Any], list[str], str]:
    """Return the arrays, their labels and the result's, with every ellipsis spelled out."""
    if isinstance(operands[0], str):
        formula, arrays = operands[0].replace(" ", ""), operands[1:]
    else:
        count = len(operands) // 2
        lists = [*operands[1::2], *operands[2 * count :]]
        words = ["".join("..." if i is ... else _LETTERS[i] for i in word) for word in lists]
        formula = "->".join([",".join(words[:count]), *words[count:]])
        arrays = operands[: 2 * count : 2]
    left, arrow, output = formula.partition("->")
    converted, inputs = list(map(as_array, arrays)), left.split(",")
    ranks = [
        x.ndim - len(word) + 3 if "..." in word else 0
        for x, word in zip(converted, inputs, strict=True)
    ]
    spare = "".join(letter for letter in _LETTERS if letter not in formula)[: max(ranks)]
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    inputs = [w.replace("...", spare[len(spare) - n :]) for w, n in zip(inputs, ranks, strict=True)]
    return converted, inputs, output.replace("...", spare)


def _arranged(term: _Term, labels: str) -> _Term:
    """Reorder the axes, taking the diagonal of those that share a label."""
    formula = f"{term.labels}->{labels}"
    if type(term.array) is Traced:
        return _Term(term.array.through(lambda cells: np.einsum(formula, cells)), labels)
    return _Term(np.einsum(formula, term.array), labels)


def _summed(term: _Term, kept: set[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    labels = "".join(label for label in term.labels if label in kept)
    return _Term(np.sum(term.array, axes).astype(term.array.dtype) if axes else term.array, labels)


def _contracted(a: _Term, b: _Term, kept: set[str], sizes: dict[str, int]) -> _Term:
    a, b = _summed(a, kept | set(b.labels)), _summed(b, kept | set(a.labels))
    batch = "".join(label for label in a.labels if label in b.labels and label in kept)
    inner = "".join(label for label in a.labels if label not in kept)
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)

    def matrices(term: _Term, *groups: str) -> Any:
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return _arranged(term, "".join(groups)).array.reshape(shape)

    left, right = matrices(a, batch, rows, inner), matrices(b, batch, inner, columns)
    labels = batch + rows + columns
    product = left @ right if inner else left * right
    return _Term(product.reshape([sizes[label] for label in labels]), labels)
