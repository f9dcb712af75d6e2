"""Inline forms of mathematical functions, for any vector width.

A call to the C library would take one lane at a time. These are within 2 ulp unless they say
otherwise, with or without a fused multiply-add, and follow C at zeros, subnormals, infinities
and NaN. Their integer work is additions, masks and logical shifts, which every vector unit has.
"""

from collections.abc import Callable

from ppl.compiler.elementary.exponential import (
    cbrt,
    exp,
    exp_negative,
    expm1,
    log,
    log1p,
    log1p_unit,
    log2,
    log10,
    power,
    tanh,
)
from ppl.compiler.elementary.gamma import digamma, gammaln
from ppl.compiler.elementary.gaussian import erf, erfc, erfcx, log_ndtr, ndtr
from ppl.compiler.elementary.trigonometric import cos, sin
from ppl.compiler.ir import Lanes

VECTOR_FORMS: dict[str, Callable[..., Lanes]] = {
    form.__name__: form
    for form in (
        *(exp, exp_negative, expm1, log, log1p, log1p_unit, log2, log10, power, cbrt, tanh),
        *(sin, cos),
        *(gammaln, digamma),
        *(erf, erfc, erfcx, ndtr, log_ndtr),
    )
}
"""The inline form of each primitive that has one, by the primitive's name."""
