"""Seeds, the options of `sample`, and errors."""

import numpy as np
import pytest

from ppl import (
    MH,
    NUTS,
    Bernoulli,
    Binomial,
    Categorical,
    ConvergenceWarning,
    DiscreteGibbs,
    Gibbs,
    ModelError,
    Multinomial,
    Normal,
    Poisson,
    logdensity,
    model,
    observe,
    sample,
)

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")


@model
def mixed(y=(0.5, 2.0)):
    mu = ~Normal(0, 1)
    shift = ~Normal(0, 1)
    n = ~Poisson(3)
    z = ~Bernoulli(0.5).expand(2)
    y = ~Normal(mu * z + shift + n, 1)


BLOCKS = Gibbs({("z", "n"): DiscreteGibbs(), "shift": MH(20), "mu": NUTS(20)})


def assert_same(first, second, rows=slice(None)):
    for group in ("posterior", "sample_stats"):
        for name in first[group].data_vars:
            np.testing.assert_array_equal(first[group][name][:, rows], second[group][name])


def test_the_seed_alone_fixes_the_draws():
    def run(draws, seed=1, **options):
        return sample(mixed(), BLOCKS, draws, chains=2, seed=seed, **options)

    whole = run(30)
    assert_same(whole, run(30, cores=2, keep_warmup=True))
    assert_same(whole, run(20, resume=run(10)))
    thinned = run(10, thin=3).posterior
    np.testing.assert_array_equal(whole.posterior["n"][:, 2::3], thinned["n"])
    assert not np.array_equal(whole.posterior["n"], run(30, seed=2).posterior["n"])
    assert not np.array_equal(*whole.posterior["n"])
    last = {name: values.values[1, -1] for name, values in whole.posterior.data_vars.items()}
    assert whole.sample_stats["lp"].values[1, -1] == pytest.approx(logdensity(mixed(), last))


@pytest.mark.parametrize(
    ("sampler", "ad"),
    [
        (MH(100), "finite"),
        (MH(100), "reverse"),
        (Gibbs({"z": DiscreteGibbs(), "mu": MH(100)}), "forward"),
    ],
)
def test_an_interpreted_backend_means_plain_runs(sampler, ad):
    kinds = set()

    @model
    def watched(y):
        z = ~Bernoulli(0.5)
        mu = ~Normal(0, 1)
        kinds.update(map(type, (z, mu)))
        y = ~Normal(z + 0 * mu, 0.1)

    posterior = sample(watched(1.0), sampler, 50, chains=1, seed=1, ad=ad).posterior
    assert all(issubclass(kind, np.generic | np.ndarray) for kind in kinds)
    assert posterior.attrs["ad"] == "none"
    assert (posterior["z"] == 1).all()


def test_chains_stuck_at_their_starts_are_reported():
    @model
    def locked():
        z = ~Bernoulli(0.5).expand(2)
        observe(Normal(0, 0.01), z[0] - z[1])

    with pytest.warns(ConvergenceWarning, match="R-hat"):
        trace = sample(
            locked(), DiscreteGibbs(), 100, chains=2, init=[{"z": [0, 0]}, {"z": [1, 1]}], seed=0
        )
    assert trace.posterior["z"].mean("draw").values.tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (DiscreteGibbs(), "mu is continuous"),
        (Gibbs({("mu", "shift", "z"): NUTS(), "n": MH()}), "z is discrete"),
        (Gibbs({("mu", "n"): MH()}), r"(?s)shift is latent.*Add: shift, z"),
        (Gibbs({"y": MH()}), r"(?s)'y', which is not a latent.*mu, shift, n, z"),
    ],
)
def test_samplers_that_do_not_fit_the_model(sampler, message):
    with pytest.raises(ModelError, match=message):
        sample(mixed(), sampler)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"z": MH(), ("mu", "z"): MH()}, "z is named twice"),
        ({"z": DiscreteGibbs}, "parentheses"),
        ({3: MH()}, "name or a tuple of names"),
        ([MH()], "takes a dict"),
    ],
)
def test_malformed_blocks(blocks, message):
    with pytest.raises(ValueError, match=message):
        Gibbs(blocks)


def test_counts_with_a_fixed_sum_are_refused():
    @model
    def table():
        first = ~Bernoulli(0.5)
        counts = ~Multinomial(5, [0.5, 0.5])

    with pytest.raises(ModelError, match=r"counts is latent.*fixes the sum"):
        sample(table())


@pytest.mark.parametrize("sampler", [None, DiscreteGibbs()], ids=["summed", "Gibbs"])
def test_a_category_with_no_entry_is_an_error_and_not_a_rejection(sampler):
    @model
    def short(y):
        z = ~Categorical([0.5, 0.499, 0.001]).expand(2)
        y = ~Normal(np.array([0.0, 1.0])[z], 1)

    with pytest.raises(ModelError, match=r"(?s)IndexError.*y = ~Normal"):
        sample(short([0.0, 1.0]), sampler, draws=10, seed=0)


def test_bad_starts():
    @model
    def seen(y):
        n = ~Poisson(5)
        y = ~Binomial(n, 0.5)

    with pytest.raises(ModelError, match="n is given as -1"):
        sample(seen(3), init={"n": -1})
    with pytest.raises(ModelError, match=r"(?s)cannot start.*y = ~Binomial"):
        sample(seen(3), DiscreteGibbs(), init={"n": 2})
