"""Which observations count as the same state."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from intrigue.core.moments import Moments
from intrigue.core.rollout import Batch
from intrigue.core.spec import Field, Obs, newest, unstacked
from intrigue.nets.inputs import channels_last

DIMENSIONS = 8
"""Continuous values with more dimensions than this are projected onto this many random directions."""
THUMBNAIL = 12
SHADES = 8
SYMBOLS = 64
"""A large image of whole numbers that are all smaller than this is a grid of symbols."""


class Cells(eqx.Module):
    """Gives each observation a 64-bit fingerprint, as two 32-bit words.

    Whole numbers are told apart exactly, whatever their dtype. Other numbers fall into a grid with `bins` cells
    across their bounds or, where they have none, across six deviations of the first rollout. Large images,
    unless they hold symbols, become a coarse thumbnail. Of stacked frames only the newest counts.
    """

    spread: dict[str, Moments]
    projections: dict[str, Array]
    fields: tuple[Field, ...] = eqx.field(static=True)
    bins: int = eqx.field(static=True)
    exact: bool = eqx.field(static=True)

    def __init__(self, key: Array, fields: tuple[Field, ...], bins: int, exact: bool) -> None:
        self.fields, self.bins, self.exact = (fields := unstacked(fields)), bins, exact
        hashed = [field for field in fields if (_is_float(field) or field.is_large_image) and not exact]
        self.spread = {field.name: Moments.empty(field.shape) for field in hashed if not field.bounded}
        self.projections = {
            field.name: jax.random.normal(jax.random.fold_in(key, index), (field.size, DIMENSIONS))
            for index, field in enumerate(hashed)
            if field.size > DIMENSIONS and not field.is_large_image
        }

    def calibrate(self, batch: Batch) -> "Cells":
        """Measure unbounded values, once: if the grid moved, old counts would describe other states."""
        if not self.spread:
            return self

        def measure() -> dict[str, Moments]:
            return batch.fold(
                lambda spread, rows, mask: {
                    name: moments.update(newest(self.fields, rows.next_obs)[name], mask)
                    for name, moments in spread.items()
                },
                self.spread,
            )

        measured = next(iter(self.spread.values())).seen > 0
        return eqx.tree_at(lambda cells: cells.spread, self, lax.cond(measured, lambda: self.spread, measure))

    def __call__(self, obs: Obs) -> Array:
        obs = newest(self.fields, obs)
        parts = [part for field in self.fields for part in self._describe(field, obs[field.name])]
        return fingerprint([part.reshape(len(part), -1) for part in parts])

    def _describe(self, field: Field, values: Array) -> list[Array]:
        """Arrays of whole numbers that are equal for two observations in one cell."""
        if self.exact:
            return [values]
        if field.is_large_image:
            return self._describe_image(field, values.astype(jnp.float32))
        if not _is_float(field):
            return [values]
        whole = values == jnp.round(values)
        position = jnp.where(whole, 0, self._position(field, values)).reshape(len(values), -1)
        if field.name in self.projections:
            fractions = (~whole).reshape(len(values), -1).sum(1, keepdims=True)
            position = position @ self.projections[field.name] / jnp.sqrt(jnp.maximum(fractions, 1))
        return [jnp.where(whole, values, 0.5), jnp.floor(position * self.bins)]

    def _describe_image(self, field: Field, values: Array) -> list[Array]:
        low, width = min(field.low), max(field.high) - min(field.low)
        if field.name in self.spread:
            pixels = self.spread[field.name]
            width = 6 * jnp.sqrt(pixels.variance.mean() + pixels.mean.var())
            low = pixels.mean.mean() - width / 2
        images = (channels_last(field, values) - low) / jnp.where(width > 0, width, 1)
        flat = values.reshape(len(values), -1)
        is_symbolic = ((flat == jnp.round(flat)) & (jnp.abs(flat) < SYMBOLS)).all(1, keepdims=True)
        return [jnp.floor(thumbnails(images) * SHADES), jnp.where(is_symbolic, flat, 0)]

    def _position(self, field: Field, values: Array) -> Array:
        bounded, origin, width = field.extent()
        if field.name not in self.spread:
            return (values - origin) / width
        spread = self.spread[field.name]
        measured = jnp.where(spread.deviation > 0, 6 * spread.deviation, 1)
        return jnp.where(bounded, (values - origin) / width, (values - spread.mean) / measured + 0.5)


def thumbnails(images: Array) -> Array:
    return jax.image.resize(images, (len(images), THUMBNAIL, THUMBNAIL, images.shape[-1]), "linear")


def fingerprint(parts: list[Array]) -> Array:
    """Hash rows of numbers: the sum of a mix of each number with its place, under two independent keys."""
    salts = np.random.RandomState(0)  # its stream is frozen, so saved tables stay valid
    words = [jnp.zeros((), jnp.uint32)] * 2
    for part in parts:
        if jnp.issubdtype(part.dtype, jnp.floating):
            part = lax.bitcast_convert_type(jnp.where(part == 0, 0, part).astype(jnp.float32), jnp.uint32)
        keys = salts.randint(2**32, size=(2, part.shape[1]), dtype=np.uint32)
        words = [
            word + _mix(part.astype(jnp.uint32) ^ key).sum(1, dtype=jnp.uint32)
            for word, key in zip(words, keys, strict=True)
        ]
    return jnp.stack(words, -1)


def _mix(words: Array) -> Array:
    """The 32-bit finaliser of MurmurHash3."""
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B)
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)


def _is_float(field: Field) -> bool:
    return np.issubdtype(field.dtype, np.floating)
