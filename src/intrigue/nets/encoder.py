"""The network that turns any observation into a vector."""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.core.errors import UsageError
from intrigue.core.options import Count
from intrigue.core.spec import LARGE_IMAGE, VIEW
from intrigue.nets.inputs import Index
from intrigue.nets.layers import ACTIVATIONS, Activation, Convolution, Dense

Convolutions = tuple[tuple[Count, Count, Count], ...]
"""The channels, kernel size and stride of each layer."""


def default_convolutions(side: int) -> Convolutions:
    if side >= LARGE_IMAGE:
        return (32, 8, 4), (64, 4, 2), (64, 3, 1)
    if side >= 12:
        return (16, 4, 2), (32, 3, 1)
    return ((16, min(side, 3), 1),)


def default_map_convolutions(side: int) -> Convolutions:
    """A count map has one plain channel, so a few filters do. They halve it until it is small."""
    if side < 12:
        return ((8, min(side, 3), 1),)
    return (8, 3, 2), *(default_map_convolutions(smaller) if (smaller := (side - 1) // 2) >= 12 else ())


class Encoder(eqx.Module):
    """Convolutions for each image, then dense layers over all fields together. It reads what `Inputs` gives."""

    convolutions: dict[str, list[Convolution]]
    layers: list[Dense]
    activation: Activation = eqx.field(static=True)
    plan: Convolutions | None = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def __init__(
        self,
        key: Array,
        shapes: dict[str, tuple[int, ...]],
        hidden: Sequence[int],
        activation: Activation = "relu",
        convolutions: Convolutions | None = None,
        map_convolutions: Convolutions | None = None,
    ) -> None:
        self.convolutions, self.layers, self.activation, self.plan = {}, [], activation, convolutions
        size, self.names = 0, tuple(sorted(shapes))
        for name, shape in sorted(shapes.items()):
            if len(shape) == 3:
                key, image_key = jax.random.split(key)
                is_map = name.startswith(VIEW)
                if (plan := map_convolutions if is_map else convolutions) is None:
                    plan = (default_map_convolutions if is_map else default_convolutions)(min(shape[:2]))
                self.convolutions[name], shape = _stack(image_key, name, shape, plan)
            size += math.prod(shape)
        for index, width in enumerate(hidden):
            self.layers.append(Dense(jax.random.fold_in(key, index), size, width))
            size = width
        self.size = size

    def __call__(self, inputs: dict[str, Array]) -> Array:
        return self.summarize(self.stages(inputs))

    def stages(self, inputs: dict[str, Array]) -> dict[str, list[Array]]:
        """Each field, followed by the output of each of its convolutions."""
        stages = {name: [x] for name, x in inputs.items()}
        for name, convolutions in self.convolutions.items():
            for convolution in convolutions:
                stages[name].append(ACTIVATIONS[self.activation](convolution(stages[name][-1])))
        return stages

    def summarize(self, stages: dict[str, list[Any]]) -> Array:
        parts = [x if isinstance(x := own[-1], Index) else x.reshape(len(x), -1) for _, own in sorted(stages.items())]
        if self.layers and any(isinstance(part, Index) for part in parts):
            x, layers = ACTIVATIONS[self.activation](_look_up(self.layers[0], parts)), self.layers[1:]
        else:
            x, layers = jnp.concatenate([x.one_hot() if isinstance(x, Index) else x for x in parts], -1), self.layers
        for layer in layers:
            x = ACTIVATIONS[self.activation](layer(x))
        return x


def _look_up(layer: Dense, parts: list[Array | Index]) -> Array:
    """The layer's output for the parts side by side."""
    sizes = [part.classes if isinstance(part, Index) else part.shape[1] for part in parts]
    total = layer.bias
    for part, weight in zip(parts, jnp.split(layer.weight, np.cumsum(sizes)[:-1]), strict=True):
        if isinstance(part, Index):
            total += weight.at[part.codes].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        else:
            total += part @ weight
    return total


def _stack(
    key: Array, name: str, shape: tuple[int, ...], plan: Convolutions
) -> tuple[list[Convolution], tuple[int, ...]]:
    height, width, channels = shape
    layers = []
    for index, (outputs, size, stride) in enumerate(plan):
        if size > min(height, width):
            raise UsageError(
                f"The convolutions {plan} do not fit the {shape[0]}×{shape[1]} image {name!r}. "
                "Set agent.convolutions, agent.map_convolutions or the bonus's to smaller kernels or strides."
            )
        layers.append(Convolution(jax.random.fold_in(key, index), channels, outputs, size, stride))
        height, width, channels = (height - size) // stride + 1, (width - size) // stride + 1, outputs
    return layers, (height, width, channels)
