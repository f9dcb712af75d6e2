"""The marginal likelihood of a model: by tempering, which also weighs modes, or from a trace."""

from ppl.evidence.bridge import log_evidence
from ppl.evidence.smc import SMC

__all__ = ["SMC", "log_evidence"]
