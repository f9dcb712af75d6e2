"""Summing integers out of a recorded log density, by variable elimination.

`terms` splits the density, and `dependence` finds the integers of each term. `ranges` says which
values those take, and `tables` evaluates the terms at all of them, in the arrays of `pooling`.
`order` plans the sums and `elimination` does them, within `limits`. `summation` joins these.
"""

from ppl.summing.limits import TooLarge
from ppl.summing.ranges import Ranges, ranges_of
from ppl.summing.summation import Summation

__all__ = ["Ranges", "Summation", "TooLarge", "ranges_of"]
