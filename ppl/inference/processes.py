"""Making a Markov sampler ready for a model."""

from typing import Any

from ppl.density.unconstrained import DiscreteLatentError
from ppl.inference.chains import Process
from ppl.inference.hamiltonian import Hamiltonian
from ppl.inference.options import Options
from ppl.language import Model
from samplers import HMC, MH, NUTS


def process_of(model: Model, sampler: Any, options: Options) -> Process:
    """Compile the model as the sampler needs it. None stands for the default sampler."""
    varinfo = None
    if sampler is None or isinstance(sampler, NUTS | HMC):
        try:
            return Hamiltonian(model, sampler or NUTS(), options.ad)
        except DiscreteLatentError as error:
            if sampler is not None:
                raise
            varinfo = error.varinfo
    elif not isinstance(sampler, MH):
        return sampler._process(model, options)
    from ppl.gibbs.process import GibbsProcess  # Most fits never load it.

    return GibbsProcess(model, sampler, options.ad, varinfo)
