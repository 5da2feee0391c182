"""Independent random streams from a run's one seed."""

from typing import Literal

import jax
import numpy as np
from jax import Array

_PURPOSES = ("init", "train", "env", "eval", "act", "video")


def derive(seed: int, purpose: Literal["init", "train", "env", "eval", "act", "video"], index: int = 0) -> int:
    """A seed below 2³⁰, which leaves room to add a copy's number within 32 bits."""
    return int(np.random.SeedSequence(seed, spawn_key=(_PURPOSES.index(purpose), index)).generate_state(1)[0] >> 2)


def rollout_key(seed: Array, purpose: Literal["bonus", "agent", "act", "env"]) -> Array:
    return jax.random.fold_in(jax.random.key(seed), ("bonus", "agent", "act", "env").index(purpose))
