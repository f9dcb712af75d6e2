"""Every fit is held to plain runs: real faults are named by line, and hard numerics are let be."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from ppl import (
    ADVI,
    HMC,
    MH,
    NUTS,
    Beta,
    DiscreteGibbs,
    DiscreteUniform,
    Gamma,
    Gibbs,
    HalfNormal,
    Laplace,
    LaplaceApproximation,
    LogNormal,
    ModelError,
    ModelWarning,
    MvNormal,
    Normal,
    Pathfinder,
    Shift,
    Uniform,
    deterministic,
    factor,
    maximum_a_posteriori,
    maximum_likelihood,
    model,
    primitive,
    sample,
    sample_many,
    transformed,
)
from ppl.density import audit

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")

SHORT = {"draws": 60, "chains": 1, "seed": 1}


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    monkeypatch.setattr(audit, "SHARE", np.inf)


@primitive(derivative=lambda x: 1.5 * np.cosh(x))
def steep_sinh(x):
    return np.sinh(x)


@model
def misderived(y=0.8):
    level = ~Normal(0, 1)
    rate = ~Normal(0, 1)
    factor(-(level**4))
    y = ~Normal(level + steep_sinh(rate), 0.5)
    factor(-(rate**4))


WRONG_SLOPE = r"(?s)slope along a change in rate .*test_audit.py, line \d+:\n +y = ~Normal"


def if_traced(x, traced, plain):
    """Stand in for a fault of the compiler."""
    return traced if "traced" in repr(x) else plain


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": NUTS(30, max_depth=4)},
        {"sampler": NUTS(10, max_depth=2), "ad": "reverse"},
        {"sampler": HMC(warmup=30, n_steps=4)},
        {"sampler": Gibbs({"level": MH(30), "rate": NUTS(30, max_depth=3)})},
        {"sampler": LaplaceApproximation()},
        {"sampler": Pathfinder()},
        {"sampler": ADVI(steps=20)},
    ],
    ids=lambda options: type(options["sampler"]).__name__,
)
def test_a_wrong_derivative_is_traced_to_its_line(options):
    with pytest.warns(ModelWarning, match=WRONG_SLOPE) as caught:
        attrs = sample(misderived(), **SHORT, **options).posterior.attrs
    [message] = [str(w.message) for w in caught if w.category is ModelWarning]
    assert attrs["audit"] in message


def test_every_way_of_running_chains_is_audited(tmp_path):
    pytest.importorskip("zarr")
    options = {"sampler": NUTS(30, max_depth=3), **SHORT}
    with pytest.warns(ModelWarning, match=WRONG_SLOPE), ThreadPoolExecutor(1) as executor:
        first = sample(misderived(), executor=executor, **options)
    with pytest.warns(ModelWarning, match=WRONG_SLOPE):
        sample(misderived(), draws=10, resume=first)
    for _ in ("makes the store", "only reads it"):
        with pytest.warns(ModelWarning, match=WRONG_SLOPE):
            stored = sample(misderived(), store=tmp_path, **options)
        assert "y = ~Normal" in stored.posterior.attrs["audit"]
    with pytest.warns(ModelWarning, match=WRONG_SLOPE):
        sample_many([misderived()], **options)


@pytest.mark.parametrize("fit", [maximum_a_posteriori, maximum_likelihood])
def test_a_slope_that_is_right_at_the_mode_alone(fit, monkeypatch):
    @model
    def single(y=0.0):
        rate = ~Normal(0, 1)
        y = ~Normal(steep_sinh(rate), 0.1)

    monkeypatch.setattr(audit, "SHARE", 0)
    with pytest.warns(ModelWarning, match=WRONG_SLOPE):
        fit(single())


def test_a_bisection_has_lost_its_slope():
    @model
    def cube_root(y):
        volume = ~LogNormal(0, 0.5)
        low, high = 0 * volume, 10 + 0 * volume
        for _ in range(30):
            side = (low + high) / 2
            is_short = side**3 < volume
            low, high = np.where(is_short, side, low), np.where(is_short, high, side)
        y = ~Normal(side, 0.1)

    with pytest.warns(ModelWarning, match=r"(?s)change in volume.*y = ~Normal\(side.*bisection"):
        maximum_a_posteriori(cube_root(1.5))


@pytest.mark.parametrize("sampler", [NUTS(30), MH(30)], ids=["NUTS", "MH"])
def test_a_wrong_deterministic_is_found_at_the_first_point(sampler, monkeypatch):
    @model
    def scaled():
        x = ~Normal().expand(3)
        fine = deterministic(2 * x)
        twice = deterministic(x * if_traced(x, np.array([2, 2, 2.001]), 2))

    monkeypatch.setattr(audit, "SHARE", 0)
    with pytest.warns(ModelWarning, match=r"(?s)twice\[2\] is .*twice = deterministic"):
        assert sample(scaled(), sampler, **SHORT).posterior.attrs["audited_points"] == 1


@pytest.mark.parametrize("sampler", [NUTS(50), MH(200)], ids=["NUTS", "MH"])
@pytest.mark.parametrize(
    ("traced", "plain"), [(1.0, 0.0), (-np.inf, 0.0), (0.0, -np.inf)], ids=["off", "wall", "leak"]
)
def test_a_density_that_is_wrong_in_one_tail(traced, plain, sampler):
    @model
    def tail():
        x = ~Normal(10, 1)
        factor(np.where(x > 11, if_traced(x, traced, plain), 0.0))
        y = ~Normal(0, 1)

    with pytest.warns(ModelWarning, match=r"(?s)The log density is .*factor\(np.where"):
        sample(tail(), sampler, 300, chains=1, seed=1, init={"x": 10})


def test_an_integer_that_only_compiled_code_rules_out():
    @model
    def count():
        k = ~DiscreteUniform(0, 9)
        factor(np.where(k > 8, if_traced(k, np.nan, 0.0), 0.0))

    with pytest.warns(ModelWarning, match=r"(?s)is nan, but -2.30258.*factor\(np.where"):
        sample(count(), DiscreteGibbs(), **SHORT)


def test_an_exception_in_a_plain_run_is_reported_and_costs_no_draw():
    @model
    def checked():
        x = ~Normal(10, 1)
        if if_traced(x, False, True) and x > 5:
            raise KeyError("too large")

    with pytest.warns(ModelWarning, match=r"(?s)raises KeyError.*raise KeyError"):
        assert sample(checked(), NUTS(30), **SHORT).posterior.sizes["draw"] == 60


def test_the_trace_records_the_audit_and_the_draws_ignore_it(monkeypatch):
    @model
    def sound():
        x = ~Normal()

    thorough = sample(sound(), NUTS(30), **SHORT).posterior
    monkeypatch.setattr(audit, "SHARE", 0)
    quick = sample(sound(), NUTS(30), **SHORT).posterior
    np.testing.assert_array_equal(thorough["x"], quick["x"])
    assert (thorough.attrs["audited_points"], quick.attrs["audited_points"]) == (24, 1)
    assert "slope" in quick.attrs["audit"]
    assert "slope" not in sample(sound(), MH(30), **SHORT).posterior.attrs["audit"]
    assert sample(sound(), NUTS(5), ad="finite", **SHORT).posterior.attrs["audited_points"] == 0


GRID = np.linspace(0, 1, 400)
NOISE = np.random.default_rng(0).normal(size=400)


@model
def kinks(y):
    centre = ~Laplace(0, 0.1)
    y = ~Laplace(centre, 1)


@model
def jumps(y=NOISE + 0.2 * (GRID > 0.5)):
    when = ~Uniform(0, 1)
    step = ~Normal(0, 1)
    tenth = deterministic(np.floor(10 * when))
    y = ~Normal(step * (when < GRID), 1)


@model
def edges(y=(1.2, 4.1, 3.3)):
    top = ~HalfNormal(10)
    y = ~Uniform(0, top)


@model
def saturated():
    p = ~Beta(0.1, 0.1).expand(5)
    above_five = ~transformed(Gamma(0.1, 1), Shift(5.0))
    rest = deterministic(np.log(1 - p))


@model
def ill_conditioned(x, y):
    length = ~LogNormal(-1, 0.5)
    kernel = np.exp(-((x[:, None] - x) ** 2) / length**2) + 1e-13 * np.eye(len(x))
    weights = deterministic(np.linalg.solve(kernel, y))
    y = ~MvNormal(np.zeros(len(x)), kernel)


@model
def far_from_zero(y=1.7e9 + GRID + 1e-3 * NOISE):
    a = ~Normal(1.7e9, 1)
    b = ~Normal(0, 1)
    y = ~Normal(a + b * GRID, 1e-3)
    residual = deterministic(y - a - b * GRID)


@pytest.mark.parametrize(
    "m",
    [
        kinks(NOISE[:41].round()),
        jumps(),
        edges(),
        saturated(),
        ill_conditioned(GRID[::30], np.sin(6 * GRID[::30])),
        far_from_zero(),
    ],
    ids=lambda m: m._name,
)
def test_no_false_alarm(m):
    with warnings.catch_warnings(action="error", category=ModelWarning):
        trace = sample(m, NUTS(150, max_depth=5), 200, chains=1, seed=1)
        maximum_a_posteriori(m)
    assert trace.posterior.attrs["audited_points"] == 24


def test_a_value_that_is_wrong_from_the_start_is_named_by_line():
    spread = pd.Series([1.0, 2, 4])

    @model
    def shifted(y=0.5):
        mu = ~Normal(0, 1)
        y = ~Normal((mu + spread).std(), 1)

    line = shifted()._definition._function.__code__.co_firstlineno + 3
    with pytest.raises(ModelError, match=f"line {line}: .* in plain NumPy"):
        sample(shifted(), ad="reverse", **SHORT)
