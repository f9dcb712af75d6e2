"""Probabilistic programming in plain NumPy. `from ppl import ...` is the only import needed."""

from ppl import shadowing  # noqa: F401 (it must run before the other two packages load)

# isort: split
import importlib
from typing import TYPE_CHECKING, Any

import distributions
from distributions import *  # noqa: F403
from ppl.backends import grad, value_and_grad
from ppl.density import LogDensity, logdensity, loglikelihood, logprior
from ppl.errors import ConvergenceWarning, ModelError, ModelWarning
from ppl.gibbs import DiscreteGibbs, Gibbs
from ppl.inference import Prior, sample
from ppl.language import VarInfo, deterministic, factor, levels, model, observe
from ppl.notebook import load_ipython_extension, unload_ipython_extension  # noqa: F401
from ppl.traces import summarize
from ppl.tracing.custom import primitive
from samplers import HMC, MH, NUTS, Sampler

if TYPE_CHECKING:
    from ppl.approximate import (
        ADVI,
        LaplaceApproximation,
        Pathfinder,
        maximum_a_posteriori,
        maximum_likelihood,
    )
    from ppl.checking import check_distribution, check_gradients
    from ppl.evidence import SMC, log_evidence
    from ppl.inference.many import sample_many
    from ppl.training import Adam, train
    from ppl.validation import calibrate, cross_validate, loo
    from ppl.workflow import pointwise_loglikelihood, predict, returned

# A plain fit needs none of these, so each is imported when first asked for.
_ON_DEMAND = {
    "approximate": [
        "ADVI",
        "LaplaceApproximation",
        "Pathfinder",
        "maximum_a_posteriori",
        "maximum_likelihood",
    ],
    "checking": ["check_distribution", "check_gradients"],
    "evidence": ["SMC", "log_evidence"],
    "inference.many": ["sample_many"],
    "training": ["Adam", "train"],
    "validation": ["calibrate", "cross_validate", "loo"],
    "workflow": ["pointwise_loglikelihood", "predict", "returned"],
}

__all__ = [
    "ADVI",
    "HMC",
    "MH",
    "NUTS",
    "SMC",
    "Adam",
    "ConvergenceWarning",
    "DiscreteGibbs",
    "Gibbs",
    "LaplaceApproximation",
    "LogDensity",
    "ModelError",
    "ModelWarning",
    "Pathfinder",
    "Prior",
    "Sampler",
    "VarInfo",
    "check_distribution",
    "calibrate",
    "check_gradients",
    "cross_validate",
    "deterministic",
    "factor",
    "grad",
    "levels",
    "log_evidence",
    "logdensity",
    "loglikelihood",
    "logprior",
    "loo",
    "maximum_a_posteriori",
    "maximum_likelihood",
    "model",
    "observe",
    "pointwise_loglikelihood",
    "predict",
    "primitive",
    "returned",
    "sample",
    "sample_many",
    "summarize",
    "train",
    "value_and_grad",
]
__all__ += distributions.__all__


def __getattr__(name: str) -> Any:
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(importlib.import_module(f"ppl.{module}"), name)
    raise AttributeError(f"module 'ppl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
