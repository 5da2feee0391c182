"""Layers with orthogonal weights and zero biases."""

import math
from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from intrigue.nets.convolution import convolve

Activation = Literal["relu", "tanh", "leaky_relu"]
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "leaky_relu": lambda x: jax.nn.leaky_relu(x, 0.2),
}
HIDDEN_GAIN = math.sqrt(2)


def _orthogonal(key: Array, shape: tuple[int, ...], gain: float) -> Array:
    return jax.nn.initializers.orthogonal(gain)(key, shape)


class Dense(eqx.Module):
    weight: Array
    bias: Array

    def __init__(self, key: Array, inputs: int, outputs: int, gain: float = HIDDEN_GAIN) -> None:
        self.weight = _orthogonal(key, (inputs, outputs), gain)
        self.bias = jnp.zeros(outputs)

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


def side_by_side(heads: dict[str, Dense]) -> Dense:
    """One layer that gives the outputs of all, in the order of their names."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, -1), *(head for _, head in sorted(heads.items())))


class Convolution(eqx.Module):
    weight: Array
    bias: Array
    stride: int = eqx.field(static=True)

    def __init__(self, key: Array, inputs: int, outputs: int, size: int, stride: int) -> None:
        self.weight = _orthogonal(key, (size, size, inputs, outputs), HIDDEN_GAIN)
        self.bias = jnp.zeros(outputs)
        self.stride = stride

    def __call__(self, images: Array) -> Array:
        return convolve(images, self.weight, self.stride) + self.bias


class GRU(eqx.Module):
    """A gated recurrent unit over [time, batch, inputs], whose state is zeroed where an episode starts."""

    from_input: Dense
    gates: Array
    candidate: Array

    def __init__(self, key: Array, inputs: int, size: int) -> None:
        keys = jax.random.split(key, 3)
        self.from_input = Dense(keys[0], inputs, 3 * size, gain=1)
        self.gates = _orthogonal(keys[1], (size, 2 * size), 1)
        self.candidate = _orthogonal(keys[2], (size, size), 1)

    def __call__(self, state: Array, inputs: Array, first: Array) -> tuple[Array, Array]:
        size = len(self.candidate)

        def advance(state: Array, step: tuple[Any, Any]) -> tuple[Array, Array]:
            projected, first = step
            state = jnp.where(first[:, None], 0, state)
            keep, read = jnp.split(jax.nn.sigmoid(projected[:, size:] + state @ self.gates), 2, axis=-1)
            state = keep * state + (1 - keep) * jnp.tanh(projected[:, :size] + (read * state) @ self.candidate)
            return state, state

        return lax.scan(advance, state, (self.from_input(inputs), first))
