"""`solve_ivp` and `odeint`, against closed forms and against SciPy at tight tolerances."""

import warnings

import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp

from ppl import HalfNormal, LogNormal, ModelError, ModelWarning, Normal, grad, model, sample
from ppl.compiler import Computation
from ppl.language.checking.discovery import discover
from ppl.primitives.failures import counting_failures
from ppl.primitives.graph import Node, ancestors
from ppl.solvers.problem import solve
from ppl.tracing import resolve
from tests.backends.harness import prepared
from tests.solvers.checks import BACKENDS, assert_matches

TIMES = np.linspace(0.5, 6, 8)
TIGHT = {"rtol": 1e-12, "atol": 1e-13}


def spring(t, y, frequency):
    position, speed = y
    return [speed, -(frequency**2) * position]


@pytest.mark.parametrize(
    ("method", "ad"),
    [*(("RK45", ad) for ad in (*BACKENDS, "jax", "finite")), ("Radau", "compiled")],
)
def test_parameters_in_the_arguments_the_state_the_start_and_the_times(method, ad):
    def f(x):
        times = x[2] + x[3] * TIMES
        return solve_ivp(spring, (x[2], 9), [x[1], 0], method, times, args=(x[0],)).y[0]

    if ad == "jax":
        pytest.importorskip("jax")
    tolerance = 1e-4 if ad == "finite" else 1e-6
    assert_matches(
        f, lambda x: x[1] * np.cos(x[0] * x[3] * TIMES), [1.3, 2, 0.2, 0.9], ad, tolerance
    )


def test_odeint_takes_closures_scalars_repeated_times_and_runs_backwards():
    t = np.array([3.0, 2.0, 2.0, 0.5])

    def f(x):
        return odeint(lambda y, t: -x[0] * t * y, x[1], t)

    assert_matches(f, lambda x: x[1] * np.exp(-x[0] * (t[:, None] ** 2 - 9) / 2), [0.3, 2.0])


def test_the_end_and_the_dense_output_need_no_t_eval():
    def f(x):
        found = solve_ivp(lambda t, y: -x[0] * y, (0, x[1]), [1.0, 2.0], dense_output=True)
        return [found.y[:, -1], found.y[1][-1], found.t[-1], found.sol([1.5, 0.5]), found.sol(1.0)]

    def truth(x):
        def at(t):
            return np.multiply.outer([1.0, 2.0], np.exp(-x[0] * np.array(t)))

        return [at(x[1]), at(x[1])[1], x[1], at([1.5, 0.5]), at(1.0)]

    assert_matches(f, truth, [0.7, 2.0])


def robertson(t, y, k1, k2, k3):
    slow, fast = k1 * y[0] - k3 * y[1] * y[2], k2 * y[1] ** 2
    return [-slow, slow - fast, fast]


@pytest.mark.parametrize("method", ["BDF", "LSODA"])
def test_robertsons_problem_has_right_gradients(method):
    times = np.logspace(-1, 5, 7)

    def f(x):
        rates = tuple(np.exp(x))
        found = solve_ivp(robertson, (0, 1e5), [1, 0, 0], method, times, args=rates, atol=1e-12)
        return np.log(found.y.T)

    def truth(x):
        options = {"rtol": 1e-12, "atol": 1e-18, "tfirst": True, "mxstep": 10**5}
        return np.log(odeint(robertson, [1, 0, 0], [0, *times], tuple(np.exp(x)), **options)[1:])

    assert_matches(f, truth, np.log([0.04, 3e7, 1e4]), step=1e-2)


def test_sensitivities_are_controlled_where_the_state_stands_still():
    def f(x):
        return solve_ivp(lambda t, y: x[0] * np.cos(5 * t), (0, 6), [1.0], t_eval=TIMES).y[0]

    assert_matches(f, lambda x: 1 + x[0] * np.sin(5 * TIMES) / 5, [0.0], tolerance=1e-5)


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_jumps_at_a_time_and_at_a_level_move_with_their_parameters(method):
    def f(x):
        def slopes(t, y):
            return [np.where(t < x[0], x[1], -1.0), np.where(y[1] < x[2], x[1], 0.25)]

        return solve_ivp(slopes, (0, 6), [0.0, 0.0], method, TIMES).y

    def truth(x):
        def bent(at, slope):
            return x[1] * np.minimum(TIMES, at) + slope * np.maximum(TIMES - at, 0)

        return np.array([bent(x[0], -1.0), bent(x[2] / x[1], 0.25)])

    assert_matches(f, truth, [2.5, 1.4, 5.0], tolerance=1e-5)


def test_short_pulses_are_never_stepped_over():
    def f(x):
        return odeint(lambda y, t: np.where(t % 24 > 24 - x[1], x[0], 0.0), 0.0, [0, 100])[1]

    assert_matches(f, lambda x: 4 * x[:1] * x[1], [3.0, 0.01])


def test_jumps_are_found_inside_a_loop_that_leaves_early():
    def f(x):
        def rate(t):
            for start in np.arange(12) + x[0]:
                if start <= t < start + x[1]:
                    return 100.0
            return 0.0

        return solve_ivp(lambda t, y: t * rate(t), (0, 13), [0.0]).y[0, -1]

    assert_matches(f, lambda x: 100 * x[1] * np.sum(np.arange(12) + x[0] + x[1] / 2), [0.3, 0.01])


def test_forcing_is_interpolated_from_parameters():
    knots = np.linspace(0, 6, 7)

    def f(x):
        return solve_ivp(lambda t, y: np.interp(t, knots, x), (0, 6), [0.0]).y[0, -1]

    assert_matches(f, lambda x: np.trapezoid(x, knots), np.sin(knots))


def test_a_large_system_in_array_notation():
    def heat(y, t, rate):
        return rate * np.diff(np.concatenate([[0.0], y, [0.0]]), 2)

    start = np.sin(np.linspace(0, 3, 40))
    assert_matches(
        lambda x: odeint(heat, start, TIMES, (x[0],)),
        lambda x: odeint(heat, start, TIMES, (x[0],), **TIGHT),
        [30.0],
        step=0.1,
    )


def doses(x, subjects):
    """Each subject has a rate of its own, its own number of times, and three doses."""
    rows = []
    for i in range(subjects):
        amount, rate = np.zeros(1), x[0] * np.exp(x[1] * i / subjects)
        for dose in range(3):
            times = 2 * dose + np.linspace(0, 2, 3 + i % 2)
            path = odeint(lambda y, t: -rate * (1 + i) * y, amount + 1.0, times)  # noqa: B023
            amount = path[-1]
        rows.append(amount[0])
    return np.array(rows)


def test_calls_in_a_loop_are_batched():
    def truth(x):
        left = np.exp(-2 * x[0] * np.exp(x[1] * np.arange(8) / 8) * np.arange(1, 9))
        return left + left**2 + left**3

    def calls(subjects):
        found = Computation.of(lambda x: [resolve(doses)(x, subjects)], [np.ones(2)])
        return sum(node.primitive is solve for node in ancestors(found.graph.outputs))

    assert_matches(lambda x: doses(x, 8), truth, [0.1, 0.5])
    assert calls(8) == calls(24) == 6


def test_a_long_chain_of_calls_is_a_native_loop():
    def f(x):
        y = np.ones(1)
        for day in range(60):
            y = solve_ivp(lambda t, y: -x[0] * y, (day, day + 1), y + x[1]).y[:, -1]
        return y

    def truth(x):
        return np.exp(-60 * x[:1]) + x[1] * np.exp(-x[0] * np.arange(1, 61)).sum()

    assert_matches(f, truth, [0.1, 0.5])


@pytest.mark.parametrize(
    ("slopes", "bad", "reason"),
    [
        (lambda t, y, k: k * y**2, 2.0, "found no step short enough"),
        (lambda t, y, k: k * (np.cos(t) - y), 1e8, "took too many steps"),
    ],
)
def test_a_failure_gives_nan_and_is_counted(slopes, bad, reason):
    backend = prepared(
        lambda x: solve_ivp(slopes, (0, 1), [1.0], t_eval=[0.1, 1], args=(x[0],)).y,
        "compiled",
        np.array([0.5]),
    )
    with counting_failures() as counts:
        assert np.isnan(backend(np.array([bad]))[0]) and np.isfinite(backend(np.array([0.5]))[0])
    assert [(f.reason, n) for f, n in counts.items()] == [(f"solve_ivp {reason}", 1)]


def test_a_failure_at_the_first_point_is_no_fault_of_the_compiler():
    def f(k):
        return solve_ivp(lambda t, y: k * (np.cos(t) - y), (0, 1), [1.0], t_eval=[1]).y[0, 0]

    with pytest.warns(ModelWarning, match='too many steps at 1 point(.|\n)*method="LSODA"'):
        assert np.isnan(grad(f, "compiled")(1e8))


@model
def growth(y, tolerances):
    rate = ~LogNormal(-1, 0.3)
    sigma = ~HalfNormal(1)
    size = logistic(rate, tolerances)
    y = ~Normal(size, sigma)


def logistic(rate, tolerances):
    return solve_ivp(lambda t, y: rate * y * (9 - y), (0, 6), [0.1], t_eval=TIMES, **tolerances).y[
        0
    ]


@pytest.mark.parametrize("tolerances", [{}, {"rtol": 1e-3, "atol": 1e-3}])
def test_a_fit_finds_the_rate_and_its_audit_passes(tolerances):
    y = 9 / (1 + 89 * np.exp(-2.7 * TIMES)) + 0.05 * np.cos(7 * TIMES)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trace = sample(growth(y, tolerances), draws=300, chains=1, seed=1)
    assert not [w for w in caught if "may be wrong" in str(w.message)]
    assert "agree with plain runs" in trace.posterior.attrs["audit"]
    assert float(trace.posterior["rate"].mean()) == pytest.approx(0.3, abs=0.01)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_a_fit_warns_of_failures_with_their_line():
    @model
    def runaway():
        rate = ~Normal(0.5, 0.5)
        end = solve_ivp(lambda t, y: rate * y**2, (0, 1), [1.0]).y[0, -1]
        noise = ~Normal(np.log(end), 10)

    line = runaway.__wrapped__.__code__.co_firstlineno + 3
    with pytest.warns(
        ModelWarning, match=rf"line {line}: solve_ivp found no step .* at \d+ points"
    ):
        trace = sample(runaway(), draws=100, chains=1, seed=1)
    assert float(trace.posterior["rate"].max()) < 1
    assert "agree with plain runs" in trace.posterior.attrs["audit"]


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_the_audit_notices_a_solution_that_is_lost_in_atol():
    @model
    def molar(y):
        rate = ~LogNormal(0, 0.3)
        found = solve_ivp(spring, (0, 6), [1e-9, 0], t_eval=TIMES, args=(rate,), atol=1e-9)
        y = ~Normal(1e9 * found.y[0], 0.02)

    with pytest.warns(ModelWarning, match="solver's error changes the log density(.|\n)*atol="):
        sample(molar(np.cos(TIMES)), draws=100, chains=1, seed=1)


def test_a_logarithm_of_noise_is_no_fault_of_the_compiler():
    def f(k):
        return np.log(abs(solve_ivp(lambda t, y: -k * y, (0, 40), [1.0], t_eval=[40]).y[0, 0]))

    assert np.isfinite(grad(f, "compiled")(1.0))


@pytest.mark.parametrize("slopes", [lambda t, y: np.nan * y, lambda t, y: y**2])
def test_a_model_is_checked_at_another_point_where_scipy_fails_or_would_hang(slopes, monkeypatch):
    @model
    def wild():
        k = ~Normal(0, 1)
        found = solve_ivp(slopes if k > -1.5 else lambda t, y: -y, (0, 6), [1.0], t_eval=TIMES)
        noise = ~Normal(found.y[0] - TIMES, 1)

    monkeypatch.setattr("ppl.language.checking.solvers._MOST_CALLS", 300)
    assert discover(wild()).variables["k"].value < -1.5


@pytest.mark.filterwarnings("ignore:The following arguments")
@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda f: solve_ivp(f, (0, 1), [1.0], events=lambda t, y: y[0]).y[0, -1], "events="),
        (lambda f: solve_ivp(f, (0, 1), [1.0], min_step=0.1).y[0, -1], "min_step="),
        (lambda f: solve_ivp(f, (0, 1), [1.0]).y[0, 1], "t_eval="),
        (lambda f: solve_ivp(f, (0, 1), [1.0]).nfev, "its nfev"),
        (lambda f: np.sum(solve_ivp(f, (0, 1), [1.0]).y), "t_eval="),
        (lambda f: odeint(f, 1.0, [0, 1], tfirst=True, tcrit=[0.5])[1, 0], "tcrit="),
    ],
)
def test_what_is_not_supported_is_refused_by_name(call, named):
    with pytest.raises(ModelError, match=named):
        grad(lambda k: call(lambda t, y: -k * y))(0.5)


def test_a_call_without_parameters_is_scipys_own():
    def f(k):
        found = solve_ivp(lambda t, y: -y, (0, 2), [1.0], events=lambda t, y: y[0] - 0.5)
        return k * found.t_events[0][0]

    assert grad(f)(1.0) == pytest.approx(np.log(2))


def test_derivatives_are_carried_for_the_parameters_and_not_for_all_that_is_made_from_them():
    contacts = np.abs(np.sin(np.arange(36))).reshape(6, 6)

    def f(x):
        start = np.r_[x[1], np.zeros(5)]
        return odeint(lambda y, t: x[0] * contacts / 6 @ y * (1 - y), start, TIMES, **TIGHT)

    assert_matches(f, f, [0.8, 0.1])
    nodes = ancestors(Computation.of(lambda x: [resolve(f)(x)], [np.ones(2)]).graph.outputs)
    [call] = [node for node in nodes if node.primitive is solve]
    assert sum(x.size for x in call.args if isinstance(x, Node)) == 2
