"""From stored observations to the floating-point arrays that a network reads."""

from collections.abc import Iterable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.core.moments import Moments
from intrigue.core.spec import Field, Obs


class Inputs(eqx.Module):
    """Makes images [batch, height, width, channels] and all else [batch, numbers].

    Categories become one-hot. Fields with running moments are standardised and clipped; other images are scaled
    from their bounds to between 0 and 1.
    """

    moments: dict[str, Moments]
    fields: tuple[Field, ...] = eqx.field(static=True)
    clip: float = eqx.field(static=True)

    @staticmethod
    def create(fields: tuple[Field, ...], standardized: Iterable[Field], clip: float) -> "Inputs":
        return Inputs({field.name: Moments.empty(field.stacked_shape) for field in standardized}, fields, clip)

    def update(self, obs: Obs, mask: Array) -> "Inputs":
        moments = {name: moments.update(obs[name], mask) for name, moments in self.moments.items()}
        return Inputs(moments, self.fields, self.clip)

    def __call__(self, obs: Obs) -> dict[str, Array]:
        return {field.name: self._read(field, obs[field.name]) for field in self.fields}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        blank = {field.name: jax.ShapeDtypeStruct((1, *field.stacked_shape), field.dtype) for field in self.fields}
        return {name: array.shape[1:] for name, array in jax.eval_shape(Inputs.__call__, self, blank).items()}

    def _read(self, field: Field, values: Array) -> Array:
        if field.kind == "categories":
            return _one_hot(field, values)
        values = values.astype(jnp.float32)
        if field.name in self.moments:
            values = self.moments[field.name].standardize(values, self.clip)
        elif field.kind == "image" and field.bounded:
            values = (values - min(field.low)) * (1 / (max(field.high) - min(field.low) or 1))
        return channels_last(field, values) if field.kind == "image" else values.reshape(len(values), -1)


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
