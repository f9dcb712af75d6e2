"""Code that would lose a derivative is an error that names its line, even if it is swallowed."""

import contextlib
import functools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.sparse
import scipy.stats

from ppl import ModelError, grad

tracing_backends = pytest.mark.parametrize("ad", ["forward", "reverse", "compiled", "auto"])
X = np.array([0.3, 0.8, -0.5, 1.2])
SHARED = np.zeros(4)
cached = functools.cache(math.sin)

LOSSES = {
    "float": lambda x: float(x[0]),
    "cache": lambda x: cached(x[0]),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "library": lambda x: scipy.interpolate.KroghInterpolator([0, 1, 2], [1, 0, 3])(x),
    "series": lambda x: pd.Series(x).sum(),
    "function": lambda x: np.fft.fft(x).real,
    "method": lambda x: x.view(int),
    "ufunc method": lambda x: np.subtract.reduce(x),
    "keyword": lambda x: np.cov(x, fweights=[1, 2, 1, 1]),
    "position": lambda x: np.std(x, 0, None, None, 1),
    "method position": lambda x: x.std(0, None, None, 1),
    "option": lambda x: np.quantile(x, 0.3, method="nearest"),
    "mode": lambda x: np.pad(x, 1, "mean"),
    "wrapping": lambda x: np.take(x, [7], mode="wrap"),
    "layout": lambda x: x.reshape(2, 2).T.ravel("K"),
    "reflection": lambda x: np.pad(x, 1, "reflect", reflect_type="odd"),
    "pencil": lambda x: scipy.linalg.eigh(np.diag(x), np.eye(4)),
    "complex": lambda x: (x * 1j).imag,
    "plain output": lambda x: np.exp(x, out=SHARED),
    "plain target": lambda x: np.add.at(SHARED, [0], x[0]),
    "scaled sparse": lambda x: x[0] * scipy.sparse.eye_array(4),
    "misaligned": lambda x: pd.Series(X) * x + pd.Series(X)[::-1],
}


@tracing_backends
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_refused_at_its_line(name, ad):
    def swallowing(x):
        with contextlib.suppress(Exception):
            return np.sum(LOSSES[name](x))
        return 0.0

    line = f"test_refusals.py, line {LOSSES[name].__code__.co_firstlineno}:"
    with pytest.raises(ModelError, match=f'(?s){line}.*@primitive.*ad="finite"'):
        grad(swallowing, ad)(X)


@tracing_backends
def test_a_write_into_an_outside_array_is_refused(ad):
    def f(x):
        SHARED[0] = x[0]
        return SHARED.sum()

    with pytest.raises(ModelError, match=f"line {f.__code__.co_firstlineno + 1}:"):
        grad(f, ad)(X)
    assert not SHARED.any()


@tracing_backends
def test_a_view_takes_a_write_only_if_nothing_else_holds_its_memory(ad):
    def lags(x):
        recent = np.linspace(1, 2, 2)
        for value in x:
            recent = np.roll(recent, 1)
            recent[0] = value * recent[1]
        return recent[0]

    def through_a_view(x):
        table = SHARED.reshape(2, 2)
        table[0, 0] = x[0]
        return SHARED.sum()

    assert grad(lags, ad)(X) == pytest.approx(X.prod() / X)
    with pytest.raises(ModelError, match=r"\.copy\(\)"):
        grad(through_a_view, ad)(X)


@tracing_backends
def test_a_family_that_we_lack_is_named(ad):
    with pytest.raises(ModelError, match="scipy.stats.moyal"):
        grad(lambda mu: scipy.stats.moyal.logpdf(1.0, mu), ad)(0.5)


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_a_value_kept_from_an_earlier_run_is_refused(ad):
    kept = []

    def f(x):
        kept.append(x * 2)
        return kept[0] * x

    with pytest.raises(ModelError, match="earlier run"):
        for _ in range(2):
            grad(f, ad)(1.0)


def test_finite_differences_take_any_code():
    assert grad(lambda mu: scipy.stats.norm.logpdf(1.0, float(mu)), "finite")(0.5) == pytest.approx(
        0.5
    )
