"""From stored observations to the floating-point arrays that a network reads."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from intrigue.core.moments import Moments
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Field, Obs, newest

MANY_CLASSES = 64


class Index(eqx.Module):
    """Stands for a one-hot vector, so that a dense layer can look up a row instead of multiplying."""

    codes: Array
    classes: int = eqx.field(static=True)

    def one_hot(self) -> Array:
        return jax.nn.one_hot(self.codes, self.classes)


class Inputs(eqx.Module):
    """Makes images [batch, height, width, channels] and all else [batch, numbers].

    Categories become one-hot. Fields with running moments are standardised and clipped; other images are scaled
    from their bounds to between 0 and 1. A field that is not stacked reads the newest frame of a stack.
    """

    moments: dict[str, Moments]
    fields: tuple[Field, ...] = eqx.field(static=True)
    clip: float = eqx.field(static=True)
    pooled: bool = eqx.field(static=True)
    """Whether a bounded image is divided by one number, its pixels' mean deviation, and left unclipped."""

    @staticmethod
    def create(fields: tuple[Field, ...], standardized: Iterable[Field], clip: float, pooled: bool = False) -> "Inputs":
        return Inputs({field.name: Moments.empty(field.stacked_shape) for field in standardized}, fields, clip, pooled)

    def measure(self, batch: Batch, arrivals: bool, limit: int | None = None) -> "Inputs":
        """Add the observations that a rollout left, or arrived at. Pooled images stop once they cover `limit`.

        The rest always go on, or a value that was constant at first would be clipped for ever.
        """

        def add(moments: dict[str, Moments], rows: Transition, mask: Array) -> dict[str, Moments]:
            obs = self._own(rows.next_obs if arrivals else rows.obs)
            return {name: own.update(obs[name], mask) for name, own in moments.items()}

        images = {field.name: self.moments[field.name] for field in self.fields if self._is_pooled(field)}
        others = batch.fold(add, {name: own for name, own in self.moments.items() if name not in images})
        if images:
            is_open = limit is None or next(iter(images.values())).seen < limit
            images = lax.cond(is_open, lambda images: batch.fold(add, images), lambda images: images, images)
        return dataclasses.replace(self, moments=images | others)

    def __call__(self, obs: Obs, indices: bool = False) -> dict[str, Any]:
        """With `indices`, for an `Encoder`, a lone category of many classes becomes an `Index`."""
        obs = self._own(obs)
        return {field.name: self._read(field, obs[field.name], indices) for field in self.fields}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        blank = {field.name: jax.ShapeDtypeStruct((1, *field.stacked_shape), field.dtype) for field in self.fields}
        return {name: array.shape[1:] for name, array in jax.eval_shape(Inputs.__call__, self, blank).items()}

    def _is_pooled(self, field: Field) -> bool:
        return self.pooled and field.name in self.moments and field.kind == "image" and field.bounded

    def _own(self, obs: Obs) -> Obs:
        return newest(self.fields, obs) if self.fields[0].frames == 1 else obs

    def _read(self, field: Field, values: Array, indices: bool) -> Array | Index:
        if field.kind == "categories":
            low, classes = int(field.low[0]), int(field.high[0] - field.low[0]) + 1
            if indices and field.size == 1 and classes >= MANY_CLASSES:
                return Index(values.reshape(-1).astype(int) - low, classes)
            return _one_hot(field, values)
        values = values.astype(jnp.float32)
        moments, has_range = self.moments.get(field.name), field.kind == "image" and field.bounded
        span = max(field.high) - min(field.low) or 1
        if moments is not None and self._is_pooled(field):
            # The floor keeps a screen that stood still while it was measured from growing without limit.
            unit = jnp.where(moments.seen > 0, jnp.maximum(moments.deviation.mean(), span / 255), span)
            values = (values - moments.mean) * (1 / unit)
        elif moments is not None:
            values = moments.standardize(values, self.clip)
        elif has_range:
            values = (values - min(field.low)) * (1 / span)
        return channels_last(field, values) if field.kind == "image" else values.reshape(len(values), -1)


def needs_scaling(field: Field, images: bool) -> bool:
    """Flags and one-hot vectors are on a good scale already, and so are images once divided by their range."""
    if field.kind == "image":
        return images or not field.bounded
    return field.kind == "vector" and not (min(field.low) >= 0 and max(field.high) <= 1)


def channels_last(field: Field, images: Array) -> Array:
    """Make a batch [batch, height, width, channels], with stacked frames among the channels."""
    height, width = field.image_size
    colours = 1 if field.channels_first or len(field.shape) == 2 else field.shape[-1]
    planes = images.reshape(len(images), -1, height, width, colours)
    return planes.transpose(0, 2, 3, 1, 4).reshape(len(images), height, width, -1)


def _one_hot(field: Field, codes: Array) -> Array:
    # The bounds repeat, so a grid whose channels have 11, 6 and 4 classes takes 21 numbers a cell.
    period = max(len(field.low), len(field.high))
    low, high = np.resize(field.low, period).astype(int), np.resize(field.high, period).astype(int)
    if period > 16:
        period, low, high = 1, low.min(keepdims=True), high.max(keepdims=True)
    codes = codes.reshape(len(codes), -1, period)
    hot = [codes[..., index, None] == np.arange(low[index], high[index] + 1) for index in range(period)]
    return jnp.concatenate([part.reshape(len(codes), -1) for part in hot], -1).astype(jnp.float32)
