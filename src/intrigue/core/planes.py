"""The entry of an observation that is a position in a plane."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from intrigue.core.spec import Field

_AGENT = re.compile("agent|player|achieved|^pos|^loc", re.IGNORECASE)
_GOAL = re.compile("(?<!achieved_)goal|target", re.IGNORECASE)


def plane_of(fields: Sequence[Field]) -> Field | None:
    """The entry of two bounded numbers. Of several, the one that is named like the agent's."""
    pairs = [field for field in fields if field.shape == (2,) and field.bounded and not _GOAL.search(field.name)]
    pairs = [field for field in pairs if _AGENT.search(field.name)] or pairs
    return pairs[0] if len(pairs) == 1 else None


def is_binned(plane: Field) -> bool:
    return plane.dtype == "float32"


def cell_in(plane: Field, values: Any, bins: int) -> Any:
    """For NumPy or JAX arrays of continuous positions."""
    low, high = np.resize(plane.low, 2), np.resize(plane.high, 2)
    return ((values - low) * (bins / np.maximum(high - low, 1e-30))).clip(0, bins - 1).astype(np.int32)
