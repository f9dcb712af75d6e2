"""Making a Markov sampler ready for a model."""

from typing import Any

from ppl.density.unconstrained import DiscreteLatentError
from ppl.gibbs.blocks import gibbs_process
from ppl.inference.chains import Process
from ppl.inference.hamiltonian import Hamiltonian
from ppl.inference.options import Options
from ppl.language import Model
from samplers import HMC, MH, NUTS


def process_of(model: Model, sampler: Any, options: Options) -> Process:
    """Compile the model as the sampler needs it. None stands for the default sampler."""
    if sampler is None:
        try:
            return Hamiltonian(model, NUTS(), options.ad)
        except DiscreteLatentError as error:
            varinfo = error.varinfo
        return gibbs_process(model, None, options.ad, varinfo)
    if isinstance(sampler, MH):
        return gibbs_process(model, sampler, options.ad)
    if isinstance(sampler, NUTS | HMC):
        return Hamiltonian(model, sampler, options.ad)
    return sampler._process(model, options)
