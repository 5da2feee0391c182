"""Hash tables of visit counts, with a fixed size.

A fingerprint belongs to one bucket of 16 entries. When a bucket is full, its least visited entry makes way, so a
table forgets rare states rather than confusing them with others.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

WAYS = 16


class Table(NamedTuple):
    entries: Array
    """[buckets, ways, 4]: the fingerprint's two words, the count, and the era that it was written in."""
    era: Array
    """Entries of other eras are empty, so clearing the table is one addition."""

    @staticmethod
    def empty(slots: int) -> "Table":
        return Table(jnp.zeros((math.ceil(slots / WAYS), WAYS, 4), jnp.uint32), jnp.ones((), jnp.uint32))

    def cleared(self) -> "Table":
        return Table(self.entries, self.era + 1)

    def count_of(self, key: Array) -> Array:
        return self._find(key)[2]

    def add(self, key: Array) -> tuple["Table", Array]:
        """Count one visit, and return the count with it included."""
        bucket, way, count = self._find(key)
        return Table(self.entries.at[bucket, way].set(self._entry(key, count + 1)), self.era), count + 1

    def add_batch(self, keys: Array, mask: Array) -> "Table":
        """Count one visit for each key where `mask` holds. Keys may repeat."""
        buckets = len(self.entries)
        index = jnp.arange(len(keys), dtype=jnp.uint32)

        # New keys can want the same free entry. Each round, one wins it and its repeats are counted with it.
        def settle(carried: tuple[Array, Array]) -> tuple[Array, Array]:
            entries, pending = carried
            bucket, way, count = jax.vmap(Table(entries, self.era)._find)(keys)

            def only(chosen: Array) -> tuple[Array, Array]:
                return jnp.where(chosen, bucket, buckets), way

            entries = entries.at[*only(pending), 3].set(index, mode="drop")
            winner = jnp.minimum(entries[bucket, way, 3], len(keys) - 1)
            entries = entries.at[*only(pending & (winner == index))].set(
                jax.vmap(self._entry)(keys, count), mode="drop"
            )
            settled = pending & (keys[winner] == keys).all(-1)
            return entries.at[*only(settled), 2].add(jnp.uint32(1), mode="drop"), pending & ~settled

        return Table(lax.while_loop(lambda carried: carried[1].any(), settle, (self.entries, mask))[0], self.era)

    def _entry(self, key: Array, count: Array) -> Array:
        return jnp.stack([key[0], key[1], count, self.era])

    def _find(self, key: Array) -> tuple[Array, Array, Array]:
        """The key's bucket, the entry that it has or would take, and its count."""
        bucket = (key[0] % len(self.entries)).astype(jnp.int32)
        entries = self.entries[bucket]
        counts = jnp.where(entries[:, 3] == self.era, entries[:, 2], 0)
        matches = (counts > 0) & (entries[:, 0] == key[0]) & (entries[:, 1] == key[1])
        way = jnp.argmin(jnp.where(matches, 0, counts + 1))
        return bucket, way, jnp.where(matches, counts, 0).sum(dtype=jnp.uint32)
