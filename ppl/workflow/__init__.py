"""After the fit: run a model at each draw of a trace.

`fit` reads the trace and writes its copy. `stages` evaluates one recording of the model for all
draws. Between its stages `drawing` draws what a `forward` run wanted, in the groups of a
`schedule`, from distributions that are rebuilt from their templates.
"""

from ppl.workflow.likelihood import pointwise_loglikelihood
from ppl.workflow.prediction import predict
from ppl.workflow.returns import returned

__all__ = ["pointwise_loglikelihood", "predict", "returned"]
