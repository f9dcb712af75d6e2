"""Thirty more posteriors, each bound to its data and to its Stan program.

Their latents have the names that posteriordb's Stan programs give them, so that stanli can run
those programs beside ours. `lambda_` stands for `lambda`.
"""

from typing import NamedTuple


class Posterior(NamedTuple):
    """A model's module, and posteriordb's names for its data and its program."""

    module: str
    data: str
    program: str
    #: Entries of the data, where "key-1" counts from zero.
    keys: str
    #: Other arguments, before and after those.
    first: tuple = ()
    last: tuple = ()


def _ode(data: str, program: str, keys: str, rtol: float, atol: float) -> Posterior:
    return Posterior("odes", data, program, keys, last=({"rtol": rtol, "atol": atol},))


_ITEMS = "I W ii-1 jj-1 y"

WIDER = {
    "site_counts": Posterior(
        "everyday", "GLMM_data", "GLMM1_model", "nyear nsite obsyear-1 obssite-1 obs"
    ),
    "capture_by_time": Posterior("everyday", "Mt_data", "Mt_model", "y"),
    "capture_by_animal": Posterior("everyday", "Mtbh_data", "Mtbh_model", "y"),
    "survey": Posterior("everyday", "Survey_data", "Survey_model", "nmax k"),
    "dugongs": Posterior("everyday", "dugongs_data", "dugongs_model", "x Y"),
    "centered_schools": Posterior("everyday", "eight_schools", "eight_schools_centered", "sigma y"),
    "latent_2pl": Posterior("everyday", "fims_Aus_Jpn_irt", "2pl_latent_reg_irt", _ITEMS),
    "rating_scale": Posterior("everyday", "science_irt", "grsm_latent_reg_irt", _ITEMS),
    "splines": Posterior(
        "everyday", "mcycle_splines", "accel_splines", "Xs Zs_1_1 Xs_sigma Zs_sigma_1_1 Y"
    ),
    "votes": Posterior("everyday", "nes_logit_data", "nes_logit_model", "income vote"),
    "five_normals": Posterior("everyday", "normal_5", "normal_mixture_k", "K y"),
    "radon_uranium": Posterior(
        "everyday",
        "radon_all",
        "radon_hierarchical_intercept_centered",
        "J county_idx-1 log_uppm floor_measure log_radon",
    ),
    "seeds": Posterior("everyday", "seeds_data", "seeds_centered_model", "x1 x2 N n"),
    "surgical": Posterior("everyday", "surgical_data", "surgical_model", "n r"),
    "lotka_volterra": _ode("hudson_lynx_hare", "lotka_volterra", "ts y_init y", 1e-5, 1e-3),
    "sir": _ode("sir", "sir", "t y0 stoi_hat B_hat", 1e-6, 1e-6),
    "soil_incubation": _ode("soil_carbon", "soil_incubation", "totalC_t0 ts eCO2mean", 1e-6, 1e-6),
    "one_comp_mm_elim_abs": _ode(
        "one_comp_mm_elim_abs", "one_comp_mm_elim_abs", "D V times C_hat", 1e-10, 1e-10
    ),
    "covid": Posterior(
        "hard", "ecdc0401", "covid19imperial_v2", "N0 EpidemicStart-1 N X pop SI f deaths"
    ),
    "gpcm": Posterior("hard", "timssAusTwn_irt", "gpcm_latent_reg_irt", _ITEMS),
    "lda": Posterior("hard", "three_men1", "ldaK2", "V M doc-1 w-1", first=(2,)),
    "horseshoe": Posterior(
        "hard",
        "ovarian",
        "logistic_regression_rhs",
        "x scale_icept scale_global nu_global nu_local slab_scale slab_df y",
    ),
    "level_and_season": Posterior(
        "hard", "uk_drivers", "state_space_stochastic_level_stochastic_seasonal", "x w y"
    ),
    "gaussian_hmm": Posterior("hard", "hmm_gaussian_simulated", "hmm_gaussian", "K y"),
    "rats": Posterior("hard", "rats_data", "rats_model", "N rat-1 x xbar y"),
    "pilots": Posterior(
        "hard", "pilots", "pilots", "n_groups n_scenarios group_id-1 scenario_id-1 y"
    ),
    "radon_centered": Posterior(
        "hard",
        "radon_mn",
        "radon_variable_intercept_slope_centered",
        "J county_idx-1 floor_measure log_radon",
    ),
    "kronecker_gp": Posterior("hard", "synthetic_grid_RBF_kernels", "kronecker_gp", "x1 y"),
    "neural_network": Posterior("hard", "mnist_100", "nn_rbm1bJ10", "K x y-1", first=(10,)),
    "poisson_glmm": Posterior("hard", "GLMM_Poisson_data", "GLMM_Poisson_model", "year C"),
}

#: A quick end on these is no answer, so they count in no median.
UNRANKED = {
    "gaussian_hmm": "it is improper",
    "neural_network": "a chain may settle in a mode that ignores the inputs",
}
