"""Probabilistic programming in plain NumPy. `from ppl import ...` is the only import needed."""

from ppl import shadowing  # noqa: F401 (it must run before the other two packages load)

# isort: split
import distributions
from distributions import *  # noqa: F403
from ppl.backends import grad, value_and_grad
from ppl.checking import check_gradients
from ppl.density import LogDensity, logdensity, loglikelihood, logprior
from ppl.errors import ConvergenceWarning, ModelError, ModelWarning
from ppl.inference import Prior, sample
from ppl.language import VarInfo, deterministic, factor, model, observe
from ppl.traces import summarize
from ppl.tracing.custom import primitive
from ppl.training import Adam, train
from samplers import HMC, NUTS

__all__ = [
    "HMC",
    "NUTS",
    "Adam",
    "ConvergenceWarning",
    "LogDensity",
    "ModelError",
    "ModelWarning",
    "Prior",
    "VarInfo",
    "check_gradients",
    "deterministic",
    "factor",
    "grad",
    "logdensity",
    "loglikelihood",
    "logprior",
    "model",
    "observe",
    "primitive",
    "sample",
    "summarize",
    "train",
    "value_and_grad",
]
__all__ += distributions.__all__
