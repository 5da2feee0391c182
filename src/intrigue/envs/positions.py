"""Where the agent stands in a grid, for maps of what it has covered."""

from typing import Any

import numpy as np

from intrigue.core.planes import cell_in, is_binned
from intrigue.core.rollout import Outcome
from intrigue.core.spec import Field

POSITION = "agent_pos"
"""The info entry or attribute that holds (x, y), as MiniGrid names it."""
NOWHERE = (2**30, 2**30)
BINS = 64


def is_cell(value: Any) -> bool:
    """Whether this is two whole numbers."""
    pair = tuple(value) if isinstance(value, tuple | list) or getattr(value, "shape", None) == (2,) else ()
    return len(pair) == 2 and all(isinstance(number, int | np.integer) for number in pair)


def read_cells(values: list[Any]) -> np.ndarray:
    try:
        return np.array(values, np.int64).reshape(len(values), 2)
    except (TypeError, ValueError):  # an agent may leave the grid, as when it dies
        return np.array([value if is_cell(value) else NOWHERE for value in values])


def with_position(outcome: Outcome, plane: Field | None) -> Outcome:
    """For NumPy or JAX arrays, before frames are stacked."""
    if plane is None or outcome.position is not None:
        return outcome
    cells = outcome.arrival[plane.name]
    return outcome._replace(position=cell_in(plane, cells, BINS) if is_binned(plane) else cells.astype(np.int32))
