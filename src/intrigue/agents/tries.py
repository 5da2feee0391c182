"""Counts of actions in states, for optimism and for a balanced replay."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from intrigue.core.chunks import fill_rows
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Actions, Obs, Spec
from intrigue.core.tables import Table
from intrigue.nets.cells import Cells


class Tries(NamedTuple):
    """How often each action has been taken in each state, with states told apart as the count bonuses do."""

    cells: Cells
    table: Table

    @staticmethod
    def empty(key: Array, spec: Spec, slots: int) -> "Tries":
        return Tries(Cells(key, spec.fields, bins=20, exact=False), Table.empty(slots))

    def add(self, batch: Batch, actions: Actions) -> "Tries":
        cells = self.cells.calibrate(batch)

        def add(table: Table, rows: Transition, mask: Array) -> Table:
            return table.add_batch(_keys(cells(rows.obs), actions.joint(rows.action)), mask)

        return Tries(cells, batch.fold(add, self.table))

    def of(self, batch: Batch, actions: Actions) -> Array:
        """n(s, a) for each step."""

        def count(indices: Array) -> Array:
            rows = batch.take(indices)
            return jax.vmap(self.table.count_of)(_keys(self.cells(rows.obs), actions.joint(rows.action)))

        return fill_rows(jnp.zeros(batch.size, jnp.uint32), jnp.ones(batch.size, bool), count, batch.rollout.chunk)

    def doubt(self, obs: Obs, actions: Actions) -> Array:
        """1/(n(s, a) + 1)² for each observation and action."""
        counts = jax.vmap(jax.vmap(self.table.count_of))(
            _keys(self.cells(obs)[:, None], jnp.arange(actions.choices.prod()))
        )
        return 1 / jnp.square(counts + 1.0)


def _keys(states: Array, actions: Array) -> Array:
    return states + actions[..., None].astype(jnp.uint32)
