"""Bonuses from visit counts."""

import dataclasses
from typing import Annotated, Any, Literal, NamedTuple

import jax.numpy as jnp
import msgspec
from jax import Array, lax

from intrigue.bonuses.base import Bonus, Showing
from intrigue.bonuses.count_map import CountMap
from intrigue.core.options import Count, Options
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec, unstacked
from intrigue.core.tables import Table
from intrigue.nets.cells import Cells

Keys = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None
"""The observation entries that a bonus looks at; all of them by default."""

SLOTS = {"episodic": 2**12, "global": 2**20}


class CountState(NamedTuple):
    cells: Cells
    table: Table | None


class Episode(NamedTuple):
    table: Table
    start: Array
    """Kept beside the table, so that beginning an episode writes nothing large."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Counts(Options, Bonus):
    """1/√N(s′), where N counts visits to the state that a step arrives in, this one included.

    An episodic count belongs to one copy and includes the episode's first state. A global count is shared, covers
    arrivals only, and includes all copies that arrive in the same step. `Cells` says what one state is.
    """

    scope: Literal["episodic", "global"] = "episodic"
    keys: Keys = None
    bins: Count = 20
    exact: bool = False
    slots: Count | None = None

    def init(self, key: Array, spec: Spec) -> tuple[CountState, Episode | None]:
        cells = Cells(key, spec.select(self.keys), self.bins, self.exact)
        table = Table.empty(self.slots or SLOTS[self.scope])
        if self.scope == "global":
            return CountState(cells, table), None
        return CountState(cells, None), Episode(table, jnp.zeros(2, jnp.uint32))

    def statistics(self, spec: Spec, showing: Showing) -> CountMap:
        fields = unstacked(spec.select(self.keys))
        return CountMap.of(
            fields, self.bins, self.exact, is_global=self.scope == "global", pay=self.pay, window=showing.window
        )

    def prepare(self, state: CountState, batch: Batch) -> CountState:
        return state._replace(cells=state.cells.calibrate(batch))

    def embed(self, state: CountState, obs: Obs) -> Array:
        return state.cells(obs)

    def begin(self, state: CountState, memory: Episode | None, obs: Obs, features: Array) -> Episode | None:
        return None if memory is None else Episode(memory.table.cleared(), features)

    def record(self, state: CountState, transitions: Transition, mask: Array) -> CountState:
        if state.table is None:
            return state
        return state._replace(table=state.table.add_batch(transitions.next_features, mask))

    def step(self, state: CountState, memory: Any, transition: Transition) -> tuple[Any, Array]:
        arrival = transition.next_features
        if state.table is not None:
            # A full table may have dropped the arrival again within the same step.
            return memory, self.pay(jnp.maximum(state.table.count_of(arrival), 1))
        table, visits = memory.table.add(arrival)
        return Episode(table, memory.start), self.pay(visits + (arrival == memory.start).all())

    @staticmethod
    def pay(visits: Array) -> Array:
        return lax.rsqrt(visits.astype(jnp.float32))


@dataclasses.dataclass(frozen=True, kw_only=True)
class FirstVisit(Counts):
    """1 where N(s′) = 1, and otherwise 0, with N as in `Counts`."""

    @staticmethod
    def pay(visits: Array) -> Array:
        return (visits == 1).astype(jnp.float32)
