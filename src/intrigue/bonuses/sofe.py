"""Stationary objectives: a bonus whose statistics the agent sees."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax import Array

from intrigue.bonuses.base import Arithmetic, Bonus, Combination, Showing
from intrigue.bonuses.statistics import Statistics
from intrigue.core.errors import UsageError
from intrigue.core.rollout import Transition
from intrigue.core.spec import Spec


@dataclasses.dataclass(frozen=True)
class SOFE(Showing, Combination):
    """The same bonus, with its statistics φ in the agent's observation (Creus Castanyer et al., 2024).

    The reward is then a fixed function of (s, φ, a, s′), so a policy without memory can be optimal.

    Departure: a count map is centred on the agent.
    """

    bonus: Bonus

    def __post_init__(self) -> None:
        if not isinstance(self.bonus, Bonus):
            raise UsageError(f"SOFE wraps a bonus, not {self.bonus!r}. Write SOFE(E3B()), or the text 'sofe(e3b)'.")
        super().__post_init__()

    @property
    def parts(self) -> tuple[Bonus, ...]:
        return (self.bonus,)

    def init(self, key: Array, spec: Spec) -> tuple[Any, Any]:
        state, memory = self.bonus.init(key, spec)  # the same key, and so the same weights, as without SOFE
        return (state,), (memory,)

    def combine(self, rewards: tuple[Array, ...], transition: Transition) -> Array:
        return rewards[0]


class Shown(NamedTuple):
    path: tuple[int, ...]
    """Where its bonus's state is within the whole expression's."""
    statistics: Statistics


def shown_by(bonus: Bonus, spec: Spec, showing: Showing | None = None, path: tuple[int, ...] = ()) -> Iterator[Shown]:
    """The statistics of each method that is inside a `SOFE`."""
    if isinstance(bonus, SOFE | Arithmetic):
        for index, part in enumerate(bonus.parts):
            yield from shown_by(part, spec, bonus if isinstance(bonus, SOFE) else showing, (*path, index))
    elif showing is not None:
        if (statistics := bonus.statistics(spec, showing)) is None:
            raise UsageError(
                f"sofe cannot wrap {type(bonus).__name__}: it has no statistics that determine what it pays. A "
                "network's error depends on all its weights, which are too many to show. Wrap counts, first_visit, "
                "e3b or smax, and keep the rest outside, as in sofe(e3b)*rnd."
            )
        yield Shown(path, statistics)
