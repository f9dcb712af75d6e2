"""Changes to a model's observations for a refit, however the model came by them."""

from typing import NamedTuple

import numpy as np


class Override(NamedTuple):
    """For one observed variable or named factor. Each array has its entries flattened."""

    #: Values in place of the data.
    values: np.ndarray | None = None
    #: Marks an entry of each event that adds no density. The model can still read its value.
    held_out: np.ndarray | None = None
