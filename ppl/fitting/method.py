"""What `sample` asks of every way of drawing from a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from ppl.language import Model
from ppl.traces import Trace

if TYPE_CHECKING:
    from ppl.fitting.options import Options


class Method:
    """Makes a whole trace. Markov samplers have one method between them, which runs chains."""

    #: Whether it takes `resume=`, `store=` and `executor=`.
    _runs_chains: ClassVar[bool] = False

    def _sample(self, model: Model, options: Options) -> Trace:
        raise NotImplementedError
