"""After the fit: run a model at each draw of a trace.

`fit` reads the trace and writes its copy. `evaluation` records the model once, and `stages` runs
that for all draws. A `forward` run is recorded in the same way, as `chance` makes drawing a
primitive.
"""

from ppl.workflow.likelihood import pointwise_loglikelihood
from ppl.workflow.prediction import predict
from ppl.workflow.returns import returned

__all__ = ["pointwise_loglikelihood", "predict", "returned"]
