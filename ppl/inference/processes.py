"""Making a Markov sampler ready for a model."""

from typing import Any

from ppl.density.unconstrained import DiscreteLatentError
from ppl.fitting.chains import Process
from ppl.fitting.options import Options
from ppl.inference.hamiltonian import Hamiltonian
from ppl.language import Model
from samplers import HMC, MH, NUTS


def process_of(model: Model, sampler: Any, options: Options) -> Process:
    """Compile the model as the sampler needs it. None stands for the default sampler."""
    if isinstance(sampler, NUTS | HMC):
        return Hamiltonian(model, sampler, options)
    if isinstance(sampler, MH):
        return _gibbs_process(model, sampler, options)
    if sampler is not None:
        return sampler._process(model, options)
    try:
        return Hamiltonian(model, NUTS(), options)
    except DiscreteLatentError as error:
        varinfo = error.varinfo
    return _gibbs_process(model, None, options, varinfo)


def _gibbs_process(*args: Any) -> Process:
    from ppl.gibbs.process import GibbsProcess  # Most fits never load it.

    return GibbsProcess(*args)
