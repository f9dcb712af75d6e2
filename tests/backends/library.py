"""Calls of library functions. Each case takes a vector of 12 numbers between -1 and 1."""

import functools
import itertools
import math
import numbers
import operator

import numpy as np
import pandas as pd
import scipy.integrate
import scipy.linalg as sl
import scipy.signal
import scipy.sparse
import scipy.spatial
import scipy.special
from numpy import linalg as nl

import distributions.special

DATA = np.random.default_rng(1).normal(size=(4, 12))
GROUPS = np.array([0, 2, 1, 1, 0, 3, 2, 2, 0, 1, 3, 0])
GRID = np.array([-0.8, -0.3, 0.1, 0.2, 0.7])
HOLES = np.where(np.arange(12) % 5 == 0, np.nan, 0.0)
SPARSE = scipy.sparse.csr_array(np.where(abs(DATA) > 0.8, DATA, 0))
FRAME = pd.DataFrame(DATA)


def wide(x):
    return x.reshape(3, 4)


def cube(x):
    return x.reshape(2, 3, 2)


def square(x):
    return np.resize(x, (4, 4)) + np.diag([3.0, -3.5, 4.0, 5.0])


def definite(x):
    return wide(x).T @ wide(x) + np.diag([1.0, 2.0, 3.0, 4.0])


def lopsided(x):
    """A matrix whose two triangles stand for different positive definite ones."""
    return definite(x) + 0.1 * np.resize(x, (4, 4))


def changed(x, change):
    """Return a copy of `x` as a matrix, after a function has written to it."""
    array = wide(x).copy()
    change(array)
    return array


def tent(v):
    return math.exp(-max(v, -v))


UNARY = """absolute arccos arcsin arcsinh arctan arctanh cbrt ceil conjugate cos cosh deg2rad
degrees exp exp2 expm1 fabs floor isfinite isinf isnan isneginf isposinf log1p logical_not modf
negative positive rad2deg radians reciprocal rint sign signbit sin sinc sinh square tan tanh trunc
real imag"""
POSITIVE = "arccosh log log10 log2 sqrt"
BINARY = """add arctan2 copysign divide divmod equal floor_divide fmax fmin fmod greater
greater_equal heaviside hypot less less_equal logaddexp logaddexp2 logical_and logical_or
logical_xor maximum minimum multiply not_equal remainder subtract"""
MATH = """acos asin asinh atan atanh cbrt ceil cos cosh degrees exp exp2 expm1 fabs floor isfinite
isinf isnan log1p modf radians sin sinh tan tanh trunc"""
REDUCTIONS = "sum mean prod max min amax amin var std ptp median average argmax argmin"
SKIPPING = "sum prod mean var std max min median argmax argmin"
ASSOCIATIVE = (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp)
LOGICAL = (np.logical_and, np.logical_or)
OUTER = (np.subtract, np.divide, np.hypot, np.equal, np.not_equal, np.less, np.less_equal)
OUTER += (np.greater, np.greater_equal, *ASSOCIATIVE, *LOGICAL)


def each(module, names, prefix=""):
    return [getattr(module, prefix + name) for name in names.split()]


ELEMENTWISE = {
    "unary": lambda x: [f(x) for f in each(np, UNARY)],
    "positive": lambda x: [f(x + 2.5) for f in each(np, POSITIVE)],
    "binary": lambda x: [f(wide(x), x[:4] + 1.7) for f in each(np, BINARY)],
    "powers": lambda x: [(x + 2) ** x, np.float_power(2, x), x**3, np.ldexp(x, 3), pow(x, 2)],
    "rounding": lambda x: [np.round(x, 1), np.around(x), x.round(2), round(x[0]), round(x[1], 1)],
    "bits": lambda x: [(x > 0) & (x < 0.5), (x > 0.5) | ~(x > 0), (x > 0) ^ (x > 0.5)],
    "integers and booleans": lambda x: [
        *((x > 0) @ (x > -0.5), np.einsum("i,i", x > 0, x > -0.5), np.einsum("i,j->", x > 0, x)),
        *(np.reciprocal(np.argsort(x) + 1), np.insert(GROUPS, 1, 5 * x[0]), (x > 0) + (x > 0.5)),
    ],
    "rare keywords on data": lambda x: x + np.zeros_like(DATA[0], order="C", subok=False),
    "clip": lambda x: [np.clip(x, -0.5, x[0] + 1.1), x.clip(0), np.clip(x, None, 0.2)],
    "keywords": lambda x: [
        np.log(x, out=np.zeros(12), where=x > 0),
        np.exp(x, np.empty(12)),
        np.add(x > 0, x > 0.5, dtype=float),
    ],
    "types": lambda x: [
        *(np.float64(x[0]), np.int64(5 * x[1]), np.bool_(x[2] > 0), (5 * x).astype(int)),
        *(np.astype(x > 0, float), x.real, x.imag, x.conj(), x.item(3), x[:1].item()),
    ],
    "softplus": lambda x: [
        distributions.special.softplus(x),
        distributions.special.expit(x),
        scipy.special.expit(x),
    ],
}

PYTHON = {
    "math": lambda x: [f(x[0]) for f in each(math, MATH)],
    "math of positives": lambda x: [f(x[0] + 3) for f in each(math, "acosh log log10 log2 sqrt")],
    "math of several": lambda x: [
        *(f(x[0] + 2, x[1] + 3) for f in each(math, "atan2 copysign fmod pow log hypot")),
        *(math.ldexp(x[0], 2), math.fsum(v * v for v in x), math.prod(x), math.hypot(*x)),
        *(math.dist(x[:3], x[3:6]), math.isclose(x[0], x[1], abs_tol=0.5)),
    ],
    "max and min": lambda x: [
        *(max(x), min(x), max(0, x[0]), min(x[1], 0.2, x[2]), max(v * v for v in x)),
        *(max(x, key=abs), x[min(range(12), key=lambda i: x[i] ** 2)], max([], default=x[0])),
    ],
    "sorted": lambda x: [sorted(x), sorted(x[:5], key=abs, reverse=True), sorted([x[0], 0.0, 1])],
    "sum": lambda x: [sum(x), sum(wide(x), 1.0), sum([x[0], 2]), sum(v > 0 for v in x), abs(x)],
    "functional": lambda x: [
        list(map(math.exp, x[:3])),
        list(map(tent, x[:3])),
        functools.reduce(max, x),
        functools.reduce(operator.mul, x),
        list(itertools.accumulate(x[:4], min)),
        list(itertools.starmap(math.hypot, [x[:2], x[2:4]])),
    ],
    "questions": lambda x: (
        x[0]
        * np.array(
            [
                *(isinstance(x, np.ndarray), isinstance(x[0], float), isinstance(x, float)),
                *(isinstance(x[0], numbers.Real), isinstance(x[0], np.ndarray), np.isscalar(x)),
                *(np.isscalar(x[0]), type(x) is np.ndarray, hasattr(x[0], "__len__")),
                *(np.iscomplexobj(x), np.isrealobj(x), np.result_type(x, 1) == np.float64),
                *(
                    np.ndim([x, x]),
                    np.size(x),
                    *np.shape(wide(x)),
                    isinstance(np.ones(2), np.ndarray),
                ),
            ]
        )
    ),
    "mapping": lambda x: [
        np.vectorize(tent)(wide(x)),
        np.vectorize(lambda v: math.sin(v * x[0]))(GRID),
        np.apply_along_axis(lambda row: np.outer(row, row[:2]), 1, cube(x)),
        np.apply_along_axis(max, 0, wide(x)),
        np.fromiter((v * v for v in x), float),
    ],
}

SHAPING = {
    "creation": lambda x: [
        *(f(2) * x[0] for f in each(np, "zeros ones eye identity")),
        *(f(x) + x for f in each(np, "zeros_like ones_like copy")),
        *(f([x[0], 1.0]) for f in each(np, "array asarray asanyarray ascontiguousarray")),
        *(np.full(3, x[0]), np.full_like(x, x[1]), np.empty_like(x).shape, np.linspace(*x[:2], 5)),
    ],
    "layouts": lambda x: [
        *(np.ascontiguousarray(DATA.T).strides, np.ascontiguousarray(x[0])),
        changed(x, lambda a: np.ascontiguousarray(a.T).fill(x[0])),
        changed(x, lambda a: np.ascontiguousarray(a).fill(x[0])),
    ],
    "views": lambda x: [
        *(
            f(wide(x))
            for f in each(np, "ravel transpose matrix_transpose flip fliplr flipud rot90")
        ),
        *(f(x[0]) for f in each(np, "atleast_1d atleast_2d atleast_3d squeeze")),
        *(np.reshape(x, (3, 4), order="F"), np.swapaxes(cube(x), 0, 1), np.rollaxis(cube(x), 2)),
        *(np.moveaxis(cube(x), 0, -1), np.expand_dims(x, 1), np.broadcast_to(x, (2, 12))),
        *(np.diagonal(wide(x), 1), np.broadcast_arrays(x[:3, None], x[:2])),
        np.lib.stride_tricks.sliding_window_view(x, 3),
    ],
    "methods": lambda x: [
        *(wide(x).T, cube(x).mT, wide(x).flatten(), wide(x).transpose(), wide(x).swapaxes(0, 1)),
        *(x[None].squeeze(), wide(x).diagonal(), x.repeat(2), x.tolist(), list(wide(x).T.flat)),
        *(wide(x).trace(), x.take([1, 1, 5]), DATA.dot(x), x.dot(x), x.ravel(), x.view()),
    ],
    "splitting": lambda x: [
        *(f(cube(x), 2) for f in each(np, "split array_split vsplit dsplit")),
        np.hsplit(wide(x), 2),
        getattr(np, "unstack", list)(wide(x)),
    ],
    "repeating": lambda x: [
        *(np.tile(x, (2, 2)), np.repeat(x[:3], [1, 0, 2]), np.roll(x, 2), np.delete(x, [1, 4])),
        *(np.resize(x, 15), np.append(x, 1.0), np.insert(x, 2, x[0] * x[1])),
    ],
    "joining": lambda x: [
        *(f([x, DATA[0]]) for f in each(np, "concatenate stack hstack vstack dstack column_stack")),
        *(np.r_[0, x[:3], 1:4, x[5]], np.c_[x, np.ones(12)], np.r_["0,2", x, DATA[0]]),
        *(np.block([[wide(x), np.eye(3)], [x[:7]]]), np.meshgrid(x[:3], GRID)),
    ],
    "patterns": lambda x: [
        *(np.diag(x[:3], 1), np.diagflat(x[:2]), np.tril(wide(x)), np.triu(wide(x), 1)),
        *(np.pad(x, 2), np.pad(wide(x), (1, 2), constant_values=x[0]), np.pad(x, 3, "reflect")),
        *(sl.block_diag(wide(x), x[0], np.eye(2)), sl.toeplitz(x[:3], x[3:7])),
        *(sl.circulant(x[:3]), sl.hankel(x[:3])),
    ],
    "indexing": lambda x: [
        *(x[GROUPS], x[GROUPS > 1], wide(x)[::-1, [0, 2]], np.take(wide(x), [1, 0], 1)),
        *(x[x.argmax()], DATA[:, np.argmin(x)], wide(x)[np.argsort(x[:3]), 1:]),
        *(np.take_along_axis(wide(x), wide(x).argsort(), 1), [1.0, x[0], 3][np.argmax(x[:3])]),
        *(np.compress(GROUPS > 1, x), np.extract(GROUPS > 1, x)),
    ],
    "storing": lambda x: [
        changed(x, lambda a: a.fill(x[0])),
        changed(x, lambda a: a.sort()),
        changed(x, lambda a: np.fill_diagonal(a, x[:2] ** 2)),
        changed(x, lambda a: np.copyto(a, x[:4] ** 2, where=a > 0)),
        changed(x, lambda a: np.putmask(a, a > 0, x[:5] ** 2)),
        changed(x, lambda a: np.put(a.T, [1, 7], x[:2] ** 2)),
        changed(x, lambda a: a.put(np.argmax(x), 0.0)),
        changed(x, lambda a: np.put_along_axis(a, np.argsort(a)[:, :2], x[:2] ** 2, 1)),
    ],
}

REDUCING = {
    "reductions": lambda x: [f(x) for f in each(np, REDUCTIONS)],
    "by axis": lambda x: [f(cube(x), 1, keepdims=True) for f in each(np, REDUCTIONS)],
    "by two axes": lambda x: [f(cube(x), (0, 2)) for f in each(np, "sum prod min std median")],
    "as methods": lambda x: [
        *(f(0) for f in each(wide(x), "sum mean prod max min var std argmin cumsum cumprod")),
        *((x > 0.9).any(), (x > -0.9).all(), np.count_nonzero(x > 0)),
    ],
    "several axes": lambda x: [
        *(np.average(cube(x), (2, 1), x[:6].reshape(2, 3) + 2), np.average(cube(x), (0, 1))),
        *(np.gradient(cube(x), axis=(2, 0)), np.gradient(wide(x), GRID[:3], 0.5)),
        *(f(cube(x), (0, 2)) for f in each(np, "ptp count_nonzero nanmean nanstd nanmax flip")),
        *(np.quantile(cube(x), 0.3, (0, 2)), np.roll(cube(x), (1, 2), (0, 1))),
    ],
    "options": lambda x: [
        *(np.sum(x, where=x > 0, initial=1), np.mean(x, where=GROUPS > 0), np.var(x, ddof=1)),
        *(np.max(x, initial=0.9), np.average(wide(x), 1, x[:4] + 2, returned=True)),
    ],
    "skipping nan": lambda x: [
        *(f(wide(x + HOLES), 1) for f in each(np, SKIPPING, "nan")),
        *(np.nancumsum(x + HOLES), np.nancumprod(x + HOLES), np.nan_to_num(x + HOLES, nan=2)),
        *(np.nanquantile(x + HOLES, 0.3), np.nanpercentile(x + HOLES, [10, 100])),
    ],
    "quantiles": lambda x: [
        *(np.quantile(wide(x), [0, 0.3, 1], 1), np.percentile(x, 85)),
        np.quantile(DATA, (x[0] + 1) / 2),
    ],
    "covariances": lambda x: [
        *(np.cov(wide(x)), np.cov(x, DATA[0], bias=True), np.cov(wide(x), rowvar=False), np.cov(x)),
        np.corrcoef(x, DATA[0]),
    ],
    "running": lambda x: [
        *(np.cumsum(wide(x), 0), np.cumprod(x), np.cumprod(x * (GROUPS != 3))),
        *(np.diff(x, 2), np.diff(wide(x), axis=0, prepend=0), np.ediff1d(x, to_begin=x[0])),
    ],
    "sorting": lambda x: [
        *(np.sort(wide(x), 0), np.argsort(x), np.partition(x, 3)[3], np.argpartition(x, 3)[3]),
        x.argpartition(2)[2],
    ],
    "softmax": lambda x: [
        *(f(wide(x), 1) for f in each(scipy.special, "logsumexp softmax log_softmax")),
        *(scipy.special.logsumexp(x, b=x**2), distributions.special.logsumexp(x[:2])),
    ],
    "ufunc methods": lambda x: [
        [f.reduce(wide(x)), f.accumulate(wide(x), 1), f.reduceat(x, [0, 5, 2, 9])]
        for f in ASSOCIATIVE
    ],
    "logical methods": lambda x: [
        [f.reduce(x > 0), f.accumulate(x > 0), f.reduceat(x > 0, [0, 2])] for f in LOGICAL
    ],
    "outer": lambda x: [np.power.outer(x + 2, GRID), *(f.outer(x[:2], x[2:5]) for f in OUTER)],
    "at": lambda x: [
        changed(x, lambda a, f=f: f.at(a, ([0, 2, 0], [1, 1, 1]), x[5:8] ** 2))
        for f in (*ASSOCIATIVE, np.subtract)
    ],
    "groups": lambda x: [
        np.bincount(GROUPS, x, 6),
        changed(x, lambda a: np.add.at(a[0], np.digitize(x, GRID[:3]), x)),
    ],
}

CHOOSING = {
    "select": lambda x: [
        np.where(x > 0, np.sqrt(x), x * x),
        np.select([x > 0.5, x > 0], [x, x * x], -1),
        np.choose(GROUPS % 2, [x, x * x]),
        (x > 0).astype(int).choose([x, x * x]),
        np.piecewise(x, [x > 0, x > 0.5], [np.log, lambda v: v * v, 2.0]),
    ],
    "comparing": lambda x: [
        *(np.isclose(x, 0, atol=0.5), np.allclose(x, x + 1e-12), np.array_equal(x, x[::-1])),
        np.isin(np.rint(2 * x), [0, 2]),
    ],
    "searching": lambda x: [
        *(np.searchsorted(GRID, x), np.sort(x).searchsorted(GRID, "right")),
        *(np.digitize(x, GRID), np.digitize(x, GRID[::-1], right=True)),
    ],
    "interp": lambda x: [
        *(np.interp(x, GRID, GRID**2), np.interp(DATA[0], GRID, x[:5], x[5], 2.0)),
        *(np.interp(x[0], np.sort(x[1:6]), x[6:11]), np.interp(GRID, GRID, x[:5])),
    ],
    "convolve": lambda x: [
        f(a, b, mode)
        for f in (np.convolve, np.correlate)
        for a, b in ((x, GRID), (x[:4], x[4:]), (x, x[:2]), (x[:4], x[4:8]), (x[:3], x[3:]))
        for mode in ("full", "same", "valid")
    ],
    "scipy convolve": lambda x: [
        f(x, GRID, "same")
        for f in (scipy.signal.convolve, scipy.signal.fftconvolve, scipy.signal.oaconvolve)
    ],
    "lyapunov": lambda x: scipy.linalg.solve_discrete_lyapunov(x[:4].reshape(2, 2) / 4, np.eye(2)),
    "polynomials": lambda x: [
        *(np.polyval(x[:3], GRID), np.poly1d(GRID)(x), np.vander(x[:3]), np.vander(x, 3, True)),
        np.polynomial.polynomial.polyval(x[:4], wide(x)),
    ],
    "filters": lambda x: [
        scipy.signal.lfilter([1], [1, x[0]], DATA[0]),
        scipy.signal.lfilter(x[:2], [2, x[2], x[3]], wide(x)),
    ],
    "grids": lambda x: [
        *(np.logspace(x[0], x[1], 4), np.geomspace(x[0] + 2, 9, 4)),
        np.unravel_index(np.argmax(x), (3, 4)),
        [v * i[0] for i, v in np.ndenumerate(wide(x))],
        [f(square(x)) for f in each(np, "diag_indices_from tril_indices_from triu_indices_from")],
    ],
    "calculus": lambda x: [
        *(np.trapezoid(wide(x), axis=0), scipy.integrate.trapezoid(x[:5], GRID)),
        scipy.integrate.cumulative_trapezoid(wide(x), x[:4], initial=0),
        *(np.gradient(wide(x)), np.gradient(x[:5], GRID), np.gradient(wide(x), 0.1, axis=0)),
    ],
}

MATRICES = {
    "products": lambda x: [
        *(f(x, DATA[0]) for f in each(np, "dot matmul inner vdot vecdot outer")),
        *(f(x[:3], x[3:6]) for f in each(nl, "matmul outer vecdot")),
        *(cube(x) @ x[:2], np.dot(wide(x).T, cube(x)), np.tensordot(cube(x), wide(x), (1, 0))),
        *(np.kron(wide(x), x[:2]), np.cross(wide(x).T, x[:3]), np.trace(wide(x), 1)),
        nl.multi_dot([x[:4], DATA, x]),
    ],
    "einsum": lambda x: [
        *(np.einsum("ij,j", DATA, x), np.einsum("ii", square(x)), np.einsum("iji->ji", cube(x))),
        np.einsum("...i,...i->...", cube(x), x[:2]),
        np.einsum("ab,bc,cd->da", wide(x), DATA, x.reshape(12, 1), optimize=True),
        np.einsum("bij,bkj->bik", cube(x), cube(x)),
        np.einsum("i,j,->ji", x, GRID, x[0]),
        np.einsum("ij,ij->i", wide(x), x[None, :4]),
        np.einsum(wide(x), [0, 1], x[:3], [0], [1]),
        changed(x, lambda a: np.einsum("ii->i", a[:, :3]).fill(x[5])),
    ],
    "sparse": lambda x: [
        *(SPARSE @ x, x[:4] @ SPARSE, SPARSE.dot(np.c_[x, x * x]), wide(x) @ SPARSE.tocsc()),
        scipy.sparse.csr_matrix(SPARSE).T @ x[:4],
    ],
    "pandas": lambda x: [FRAME @ x, FRAME[0] * x[0] + FRAME[1], FRAME.dot(x), FRAME[0].dot(x[:4])],
    "solve": lambda x: [
        *(nl.solve(square(x), x[:4]), nl.solve(np.stack([square(x), definite(x)]), wide(x).T)),
        *(nl.inv(square(x)), sl.inv(square(x)), sl.solve(square(x), x[:4], transposed=True)),
        *(sl.solve(lopsided(x), x[:4], assume_a=kind) for kind in ("pos", "sym")),
        *(nl.matrix_power(square(x) / 4, n) for n in (-2, 0, 5)),
    ],
    "determinants": lambda x: [
        *(nl.det(square(x)[:n, :n]) for n in (1, 2, 3, 4)),
        *(sl.det(square(x)), nl.slogdet(np.stack([square(x), definite(x)]))),
    ],
    "cholesky": lambda x: [
        *(nl.cholesky(lopsided(x)), nl.cholesky(lopsided(x), upper=True), sl.cholesky(lopsided(x))),
        *(sl.cho_solve(sl.cho_factor(lopsided(x), lower), x[:4]) for lower in (False, True)),
        distributions.special.cholesky(definite(x)),
    ],
    "triangular": lambda x: [
        *(sl.solve_triangular(square(x), x[:4], t, low) for t in "NT" for low in (False, True)),
        sl.solve_triangular(square(x), DATA, unit_diagonal=True),
        distributions.special.solve_triangular(np.tril(square(x)), DATA),
    ],
    "eigenvalues": lambda x: [
        *(nl.eigh(lopsided(x)), nl.eigh(lopsided(x), "U"), abs(sl.eigh(lopsided(x))[1])),
        *(nl.eigvalsh(np.stack([square(x), definite(x)])), sl.eigvalsh(lopsided(x), lower=False)),
    ],
    "singular values": lambda x: [
        *(nl.svd(wide(x), full_matrices=False), nl.svd(square(x)), sl.svd(wide(x).T, False)),
        *(nl.svdvals(cube(x)), nl.cond(square(x)), sl.svdvals(wide(x))),
    ],
    "qr": lambda x: [nl.qr(wide(x)), nl.qr(wide(x).T), nl.qr(cube(x), "r")],
    "least squares": lambda x: [
        *(nl.pinv(wide(x)), sl.pinv(wide(x).T), nl.pinv(np.outer(x[:3], x[3:7]), 1e-10)),
        *(nl.lstsq(wide(x).T, x[:4]), nl.lstsq(DATA.T, x)),
    ],
    "norms": lambda x: [
        *(nl.norm(x, order) for order in (None, 0, 1, 3, np.inf, -np.inf)),
        *(nl.norm(wide(x), order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf)),
        *(nl.norm(cube(x)), sl.norm(wide(x), axis=1, keepdims=True)),
    ],
    "distances": lambda x: [
        scipy.spatial.distance.cdist(wide(x), wide(x)[:2], metric)
        for metric in ("euclidean", "sqeuclidean", "cityblock")
    ],
    "pairs": lambda x: [
        scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(wide(x))),
        scipy.spatial.distance.squareform(np.subtract.outer(x[:4], x[:4]) ** 2),
    ],
    "expm": lambda x: [sl.expm(square(x) / 3), sl.expm(x.reshape(3, 2, 2))],
}

CALLS = ELEMENTWISE | PYTHON | SHAPING | REDUCING | CHOOSING | MATRICES

# The shapes of these results depend on the numbers, so one recording cannot stand for them.
RAGGED = {
    "unique": lambda x: np.unique(np.r_[x, x[0]]),
    "delete": lambda x: np.delete(DATA[0], np.flatnonzero(x > 0)) * x[0],
    "nonzero": lambda x: [
        *(f(x * (x > 0)) for f in each(np, "nonzero flatnonzero argwhere")),
        *((x * (x > 0)).nonzero(), x[x > 0], np.where(x * (x > 0))),
    ],
}
