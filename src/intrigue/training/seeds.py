"""Independent random streams from a run's one seed."""

from typing import Literal

import jax
import numpy as np
from jax import Array

_PURPOSES = ("init", "train", "env", "eval", "act", "video")


def derive(seed: int, purpose: Literal["init", "train", "env", "eval", "act", "video"], index: int = 0) -> int:
    """A seed below 2³⁰, which leaves room to add a copy's number within 32 bits."""
    return int(np.random.SeedSequence(seed, spawn_key=(_PURPOSES.index(purpose), index)).generate_state(1)[0] >> 2)


def key_of(counter: Array) -> Array:
    """The key for a (seed, step) pair. Threefry hashes its key, so a counter serves, with no splitting at each step."""
    return jax.random.wrap_key_data(counter, impl="threefry2x32")
