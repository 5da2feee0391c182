"""Visit counts laid out as a map, for `SOFE`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.bonuses.statistics import Statistics
from intrigue.core.planes import cell_in, is_binned, plane_of
from intrigue.core.spec import Field, Obs, newest
from intrigue.nets.cells import Cells

HASHED_SIDE = 16
WHOLE_SIDE = 128
MAX_CELLS = 2**17


class Chart(NamedTuple):
    cells: Cells | None
    """Only for a map of fingerprints."""
    visits: Array | None
    """Only for global counts."""


@dataclasses.dataclass(frozen=True)
class CountMap(Statistics):
    """Each cell shows what the next visit to it would pay.

    Where the observation has a position, the map is rolled to keep the agent at its centre, so that what is learned
    in one place holds in all. Otherwise states are spread over it by their fingerprints.
    """

    position: Field | None
    size: tuple[int, ...]
    bins: int | None
    """Only for a continuous position."""
    is_global: bool
    pay: Callable[[Array], Array]
    window: int | None

    @staticmethod
    def of(fields: tuple[Field, ...], bins: int, exact: bool, **others: Any) -> "CountMap":
        grids = [field for field in fields if len(field.one_hot) == 2 or _is_grid(field)]
        position, size = None, (others["window"] or HASHED_SIDE,) * 2
        if len(grids) == 1:
            position, size = grids[0], grids[0].one_hot or grids[0].shape
        elif plane := plane_of(fields):
            low, high = (np.resize(bound, 2) for bound in (plane.low, plane.high))
            units = tuple(int(side) for side in high - low + 1)
            # Whole numbers are counted exactly even as floats, and bins wider than 1 would merge them.
            may_be_whole = not ((low % 1).any() or (high % 1).any()) and (exact or bins < max(units) <= WHOLE_SIDE)
            if is_binned(plane) and not may_be_whole:
                return CountMap(plane, (bins, bins), bins, **others)
            position, size = (plane, units) if math.prod(units) <= MAX_CELLS else (None, size)
        elif len(fields) == 1 and fields[0].kind == "categories" and math.prod(fields[0].shape) == 1:
            states = math.prod(fields[0].one_hot or [int(fields[0].high[0] - fields[0].low[0]) + 1])
            position, size = fields[0], (math.ceil(states / math.isqrt(states)), math.isqrt(states))
        return CountMap(position, size, None, **others)

    def init(self) -> Array | None:
        return None if self.is_global else jnp.zeros(self.size, jnp.uint32)

    def share(self, state: Any, shared: Chart | None) -> Chart:
        blank = jnp.zeros(self.size, jnp.uint32) if self.is_global else None
        return Chart(None if self.position else state.cells, blank if shared is None else shared.visits)

    def embed(self, shared: Chart, obs: Obs) -> Array:
        """The row and column of each observation."""
        field, size = self.position, np.array(self.size)
        if field is None:
            assert shared.cells is not None
            return (shared.cells(obs) % size.astype(np.uint32)).astype(int)
        values, low = newest([field], obs)[field.name], np.resize(field.low, field.shape)
        if self.bins:
            return cell_in(field, values, self.bins)
        if field.shape == (2,):
            return jnp.clip(values - low, 0, size - 1).astype(int)
        index = (
            values.reshape(len(values), -1).argmax(-1) if _is_grid(field) else (values - low).astype(int).reshape(-1)
        )
        return jnp.stack([index // size[1] % size[0], index % size[1]], -1)

    def record(self, shared: Chart, features: Array, mask: Array) -> Chart:
        if shared.visits is None:
            return shared
        return shared._replace(visits=shared.visits.at[*features.T].add(mask.astype(jnp.uint32)))

    def add(self, own: Array | None, features: Array) -> Array | None:
        if own is None:
            return None
        return own + ((jnp.arange(self.size[0])[:, None] == features[0]) & (jnp.arange(self.size[1]) == features[1]))

    def view(self, shared: Chart, own: Any, features: Array) -> Array:
        visits: Any = shared.visits if self.is_global else own
        if self.position:
            for axis, side in enumerate(self.size):
                shown = min(self.window or side, side)
                visits = visits.take((jnp.arange(shown) - shown // 2 + features[axis]) % side, axis, mode="clip")
        return self.pay(visits + 1)[..., None]


def _is_grid(field: Field) -> bool:
    """Whether it may be a one-hot grid, whose first 1 then stands for the agent."""
    is_flags = field.kind != "categories" and (min(field.low), max(field.high)) == (0, 1)
    return is_flags and len(field.shape) == 2 and min(field.shape) > 1 and math.prod(field.shape) <= MAX_CELLS
