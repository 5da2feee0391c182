"""Experience, from one step of every copy up to a whole rollout."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from intrigue.core.chunks import chunk_rows, permutation, take
from intrigue.core.devices import split
from intrigue.core.spec import Obs, without_views


class Outcome(NamedTuple):
    """One step of every copy. Each backend's reset convention is translated into this, and nothing else knows it."""

    obs: Obs
    """What to act on next: an episode's first observation where `first` holds."""
    arrival: Obs
    """What the step really led to, before any reset."""
    reward: Any
    terminated: Any
    truncated: Any
    first: Any
    info: dict[str, Any]
    valid: Any = None
    """False where the step only reset a copy; None from backends that never spend a step on that."""
    position: Any = None
    """The (x, y) cell that the step arrived in, where the environment is a grid."""


class Transition(NamedTuple):
    """One step of one copy, or a batch of them. `next_obs` is never the start of another episode."""

    obs: Obs
    action: Array
    reward: Array
    next_obs: Obs
    terminated: Array
    truncated: Array
    features: Any
    """What the bonus's `embed` made of `obs`."""
    next_features: Any


class Rollout(NamedTuple):
    """T steps of N copies, with each observation stored once.

    Step t of copy n has the index t * N + n, which is also the row of its observation. After those (T + 1) * N rows
    come the last observations of episodes, in the order they ended; the rest of the room for them is unused.
    """

    observations: Obs
    first: Array
    """[T + 1, N]: whether the observation starts an episode. The other arrays are [T, N]."""
    action: Array
    reward: Array
    terminated: Array
    truncated: Array
    valid: Array | None = None
    features: Any = None
    """The bonus's `embed` of each row of `observations`."""

    @property
    def size(self) -> int:
        return self.reward.size

    @property
    def chunk(self) -> int:
        return min(chunk_rows(self.observations), self.size)

    @property
    def observation_chunk(self) -> int:
        """For a pass over the observations. A short rollout's are split evenly, so that little is padding."""
        limit = min(chunk_rows(self.observations), 512)
        if self.size > 2 * limit:
            return limit
        rows = self.first.size + math.ceil(self.size / 64)  # so that an episode's ending seldom costs another chunk
        return math.ceil(rows / math.ceil(rows / max(limit // 2, 1)))

    @property
    def mask(self) -> Array:
        return jnp.ones(self.reward.shape, bool) if self.valid is None else self.valid

    @property
    def replaced(self) -> Array:
        """Where a reset took the place of a step's arrival, which therefore has a row of its own."""
        return (self.first[1:] & self.mask).reshape(-1)

    def without_views(self) -> "Rollout":
        return self._replace(observations=without_views(self.observations))

    def arrival_rows(self) -> Array:
        following = jnp.arange(self.size) + self.reward.shape[1]
        return jnp.where(self.replaced, self.first.size + jnp.cumsum(self.replaced) - 1, following)

    def used_rows(self) -> Array:
        return jnp.arange(self.first.size + self.size) < self.first.size + self.replaced.sum()


class Batch(NamedTuple):
    """The transitions of a rollout, fetched by index so that nothing large is copied."""

    rollout: Rollout
    arrival_rows: Array

    @staticmethod
    def of(rollout: Rollout) -> "Batch":
        return Batch(rollout, rollout.arrival_rows())

    @property
    def size(self) -> int:
        return self.rollout.size

    def with_features(self, features: Any) -> "Batch":
        return self._replace(rollout=self.rollout._replace(features=features))

    def take(self, indices: Array) -> Transition:
        rollout = self.rollout
        per_step = (rollout.action, rollout.reward, rollout.terminated, rollout.truncated)
        action, reward, terminated, truncated = take([x.reshape(-1, *x.shape[2:]) for x in per_step], indices)
        obs, features = take((rollout.observations, rollout.features), indices)
        next_obs, next_features = take((rollout.observations, rollout.features), self.arrival_rows[indices])
        return Transition(obs, action, reward, next_obs, terminated, truncated, features, next_features)

    def shuffled(self, key: Array) -> Array:
        """`size` indices in random order, all of real transitions: each once, or again to make up the number."""
        order = permutation(key, self.size)
        if self.rollout.valid is None:
            return order
        valid = self.rollout.valid.reshape(-1)[order]
        (kept,) = jnp.nonzero(valid, size=self.size)
        return order[kept[jnp.arange(self.size) % jnp.maximum(valid.sum(), 1)]]

    def fold(self, add: Callable[[Any, Transition, Array], Any], total: Any) -> Any:
        """Call `total = add(total, transitions, mask)` over every transition, a chunk at a time."""
        chunk, mask = self.rollout.chunk, self.rollout.mask.reshape(-1)

        def add_chunk(total: Any, start: Array) -> tuple[Any, None]:
            indices = split(start + jnp.arange(chunk))
            inside = jnp.minimum(indices, self.size - 1)
            return add(total, self.take(inside), mask[inside] & (indices < self.size)), None

        return lax.scan(add_chunk, total, jnp.arange(0, self.size, chunk))[0]
