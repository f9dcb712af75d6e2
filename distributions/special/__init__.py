"""Special functions that work on plain arrays and, by dispatch, on traced ones.

All are elementwise and broadcast, but for `logsumexp`, `cholesky` and `solve_triangular`.
SciPy and numba are imported only when a function that needs them is called.
"""

from distributions.special.dispatch import DISPATCHING, dispatching
from distributions.special.gamma import betaln, digamma, gammaln, log_rising, stirling_error
from distributions.special.incomplete import (
    log_betainc,
    log_betainc_logit,
    log_gammainc,
    log_gammaincc,
)
from distributions.special.linalg import cholesky, solve_triangular
from distributions.special.logarithmic import (
    expit,
    log1mexp,
    logit,
    logsumexp,
    softplus,
    xlog1py,
    xlogy,
)
from distributions.special.normal import erfcx, log_i0, log_ndtr, ndtr, ndtri, owens_t

__all__ = [
    "DISPATCHING",
    "betaln",
    "cholesky",
    "digamma",
    "dispatching",
    "erfcx",
    "expit",
    "gammaln",
    "log1mexp",
    "log_betainc",
    "log_betainc_logit",
    "log_gammainc",
    "log_gammaincc",
    "log_i0",
    "log_ndtr",
    "log_rising",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "owens_t",
    "softplus",
    "solve_triangular",
    "stirling_error",
    "xlog1py",
    "xlogy",
]
