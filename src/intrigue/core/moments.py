"""Running mean and variance."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Moments(NamedTuple):
    """The cumulative mean and variance of every row seen; mean 0 and variance 1 before the first."""

    mean: Array
    variance: Array
    seen: Array

    @staticmethod
    def empty(shape: tuple[int, ...] = ()) -> "Moments":
        return Moments(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    def update(self, rows: Array, mask: Array | None = None) -> "Moments":
        """Add the rows, or those of them where `mask` holds."""
        mask = jnp.ones(len(rows), bool) if mask is None else mask
        added = mask.sum().astype(jnp.float32)
        keep = mask.reshape(-1, *[1] * (rows.ndim - 1))
        # Measuring from one of the rows keeps a constant feature's variance at exactly 0.
        origin = jnp.where(added > 0, rows[mask.argmax()].astype(jnp.float32), 0)
        offsets = jnp.where(keep, rows - origin, 0)
        offset = offsets.sum(0) / jnp.maximum(added, 1)
        variance = jnp.where(keep, jnp.square(offsets - offset), 0).sum(0) / jnp.maximum(added, 1)
        share = added / jnp.maximum(self.seen + added, 1)
        shift = origin + offset - self.mean
        return Moments(
            self.mean + share * shift,
            (1 - share) * (self.variance + share * shift * shift) + share * variance,
            self.seen + added,
        )

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.variance)

    def standardize(self, values: Array, clip: float) -> Array:
        return jnp.clip((values - self.mean) * (1 / (self.deviation + 1e-6)), -clip, clip)
