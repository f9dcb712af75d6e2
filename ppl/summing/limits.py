"""How large tables may grow before their integers are left to Gibbs."""

import numpy as np

# No array on the way to a table is larger than this, which bounds the memory.
LARGEST_ARRAY = 2**25
# A sweep whose steps have more shapes than this would take too long to compile.
MOST_PATTERNS = 64


def room_for(count: int) -> int:
    """Return how many entries `count` tables may have together.

    The share of each is what lets a model that is summed be summed with more rows too.
    """
    return min(2**20 + 2**10 * count, LARGEST_ARRAY)


class TooLarge(Exception):
    """Some `integers` cannot all be summed out."""

    def __init__(self, integers: np.ndarray) -> None:
        self.integers = integers
