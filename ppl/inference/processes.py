"""Making a Markov sampler ready for a model."""

from typing import cast

from ppl.fitting.chains import Process
from ppl.fitting.options import Options
from ppl.gibbs.blocks import MarkovSampler, default_sampler
from ppl.inference.hamiltonian import Hamiltonian
from ppl.language import Model, VarInfo
from samplers import HMC, NUTS


def process_of(model: Model, sampler: MarkovSampler | None, options: Options) -> Process:
    """Compile the model as the sampler needs it. None stands for the default sampler."""
    varinfo = VarInfo(model, seed=0)
    if sampler is None:
        sampler = default_sampler(varinfo._layout)
    if sampler._is_native:
        return Hamiltonian(model, varinfo, cast("NUTS | HMC", sampler), options)
    from ppl.gibbs.process import GibbsProcess  # Most fits never load it.

    return GibbsProcess(model, varinfo, sampler, options)
