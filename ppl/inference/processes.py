"""Making a Markov sampler ready for a model."""

from typing import cast

from ppl.centring.hierarchy import HierarchicalJoint
from ppl.density.integers import integer_statements
from ppl.density.marginal import summed_out
from ppl.fitting.chains import Process
from ppl.fitting.options import Options
from ppl.gibbs.blocks import MarkovSampler
from ppl.inference.hamiltonian import HamiltonianProcess
from ppl.language import Model, VarInfo
from samplers import HMC, NUTS


def process_of(model: Model, sampler: MarkovSampler | None, options: Options) -> Process:
    """Compile the model as the sampler needs it. None stands for the default sampler."""
    varinfo = VarInfo(model, seed=0)
    sampler = NUTS() if sampler is None else sampler
    joint = marginal = None
    if sampler._is_native:
        if any(integer_statements(varinfo._layout)):
            joint = HierarchicalJoint(model, varinfo, winds=options.winds)
            marginal = summed_out(joint) if options.sums else None
        if joint is None or (marginal and marginal.is_smooth):
            return HamiltonianProcess(
                model, varinfo, cast("NUTS | HMC", sampler), options, marginal
            )
    from ppl.gibbs.process import GibbsProcess  # Most fits never load it.

    return GibbsProcess(model, varinfo, sampler, options, joint, marginal)
