"""Which sampler updates which latents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ppl.density.integers import integer_statements
from ppl.errors import user_location
from ppl.language.data.given import canonical
from ppl.language.messages import fault
from ppl.language.running.layout import LATENT, Layout
from samplers import Sampler


@dataclass(frozen=True)
class DiscreteGibbs:
    """Draws each discrete latent from its conditional distribution, given all the others.

    A support of up to 256 values is enumerated. A larger one takes Metropolis steps.
    """

    takes_integers, needs_gradient = True, False
    _is_native = False


Member = Sampler | DiscreteGibbs
Blocks = dict[tuple[str, ...], Member]


@dataclass(frozen=True)
class Gibbs:
    """Updates blocks of latents in turn, each with its own sampler, while the rest stay fixed.

    Args:
        blocks: a sampler for each name or tuple of names, as in
            `{"z": DiscreteGibbs(), ("mu", "sigma"): NUTS()}`. Every latent belongs to one block.
            Warm-up is as long as the longest that a block asks for.
    """

    blocks: Mapping[Any, Member]

    _is_native = False

    def __post_init__(self) -> None:
        if not isinstance(self.blocks, Mapping) or not self.blocks:
            raise ValueError(
                'Gibbs takes a dict such as {"z": DiscreteGibbs(), ("mu", "sigma"): NUTS()}, '
                f"not {self.blocks!r}."
            )
        blocks: Blocks = {}
        seen = set()
        for key, sampler in self.blocks.items():
            names = key if isinstance(key, tuple) else (key,)
            if not names or not all(isinstance(name, str) for name in names):
                raise ValueError(f"A block is a variable's name or a tuple of names, not {key!r}.")
            if not isinstance(sampler, Member):
                raise ValueError(
                    f"The sampler for {key!r} must be NUTS(), HMC(), MH(), DiscreteGibbs() or "
                    f"another Sampler, with its parentheses, not {sampler!r}."
                )
            for name in map(canonical, names):
                if name in seen:
                    raise ValueError(f"{name} is named twice. Put each latent in one block only.")
                seen.add(name)
            blocks[tuple(map(canonical, names))] = sampler
        object.__setattr__(self, "blocks", blocks)


MarkovSampler = Member | Gibbs


def beside_discrete_gibbs(sampler: Member, layout: Layout) -> Gibbs:
    """Return a block of `sampler` for the continuous latents, and one for the discrete."""
    discrete = _discrete(layout)
    smooth = tuple(v.name for v in layout.having(LATENT) if v.name not in discrete)
    blocks: Blocks = {smooth: sampler, discrete: DiscreteGibbs()}
    return Gibbs({names: member for names, member in blocks.items() if names})


def _discrete(layout: Layout) -> tuple[str, ...]:
    return tuple({statement.variable.name: None for statement in integer_statements(layout)})


def blocks_of(sampler: MarkovSampler, layout: Layout) -> Blocks:
    """Return blocks that hold each latent once."""
    latents = {variable.name: variable for variable in layout.having(LATENT)}
    discrete = _discrete(layout)
    blocks = dict(sampler.blocks) if isinstance(sampler, Gibbs) else {tuple(latents): sampler}
    for names, member in blocks.items():
        for name in names:
            if name not in latents:
                raise fault(
                    user_location(),
                    f"Gibbs has a block for {name!r}, which is not a latent variable of the model.",
                    f"A block holds whole variables, and these are latent: {', '.join(latents)}.",
                )
            if name in discrete and (member.needs_gradient or not member.takes_integers):
                raise fault(
                    latents[name].location,
                    f"{name} is discrete, so {type(member).__name__} cannot update it.",
                    f"Give it a block of its own, as in Gibbs({{{name!r}: DiscreteGibbs(), ...}}).",
                )
            if latents[name].span and isinstance(member, DiscreteGibbs):
                raise fault(
                    latents[name].location,
                    f"{name} is continuous, so DiscreteGibbs cannot update it.",
                    f"Give it another block, as in Gibbs({{{name!r}: NUTS(), ...}}), or use MH().",
                )
    if left := [name for name in latents if not any(name in names for names in blocks)]:
        why = "has missing values to sample" if latents[left[0]].has_data else "is latent"
        raise fault(
            latents[left[0]].location,
            f"{left[0]} {why}, but it is in no block of Gibbs.",
            f"Every latent needs a block. Add: {', '.join(left)}.",
        )
    return blocks
