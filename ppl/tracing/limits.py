"""A bound on the size of a recording, so that a runaway loop cannot exhaust memory."""

import numpy as np

from ppl.errors import ModelError, user_location
from ppl.primitives.graph import Node
from ppl.tracing.runs import refuse

MAX_OPERATIONS = 2_000_000
MAX_NUMBERS = 1_000_000_000


class Budget:
    """Counts the operations of one run, and the numbers that they read and make."""

    def __init__(self) -> None:
        self.operations = self.numbers = 0

    def spend(self, node: Node) -> None:
        self.operations += 1
        self.numbers += node.size + len(node.args)
        for arg in node.args:
            if type(arg) is np.ndarray and arg.flags.writeable:
                self.numbers += arg.size
        if self.operations > MAX_OPERATIONS or self.numbers > MAX_NUMBERS:
            refuse(
                ModelError(
                    f"{user_location()}: the function has made {self.operations:,} operations on "
                    f"{self.numbers:,} numbers that depend on parameters. The limits are "
                    f"{MAX_OPERATIONS:,} and {MAX_NUMBERS:,}.\n"
                    "Look for a loop that never ends, or write a long one with whole arrays."
                )
            )
