"""Optimism about actions that have seldom been tried."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec
from intrigue.core.tables import Table
from intrigue.nets.cells import Cells


class Tries(NamedTuple):
    """How often each action has been taken in each state, with states told apart as the count bonuses do."""

    cells: Cells
    table: Table

    @staticmethod
    def empty(key: Array, spec: Spec, slots: int) -> "Tries":
        return Tries(Cells(key, spec.fields, bins=20, exact=False), Table.empty(slots))

    def add(self, batch: Batch, choices: np.ndarray) -> "Tries":
        cells = self.cells.calibrate(batch)

        def add(table: Table, rows: Transition, mask: Array) -> Table:
            taken = jnp.ravel_multi_index(tuple(rows.action.T), tuple(choices), mode="clip")
            return table.add_batch(_keys(cells(rows.obs), taken), mask)

        return Tries(cells, batch.fold(add, self.table))

    def doubt(self, obs: Obs, options: int) -> Array:
        """1/(n(s, a) + 1)² for each observation and action."""
        counts = jax.vmap(jax.vmap(self.table.count_of))(_keys(self.cells(obs)[:, None], jnp.arange(options)))
        return 1 / jnp.square(counts + 1.0)


def _keys(states: Array, actions: Array) -> Array:
    return states + actions[..., None].astype(jnp.uint32)
