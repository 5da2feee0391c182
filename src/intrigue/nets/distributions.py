"""Distributions over flat actions, and the layer that makes them.

Sampling takes noise, uniform in [0, 1) and shaped like the actions. A driver draws a whole rollout's at once, since
on a CPU a random key costs as much as a small network.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.core.spec import Actions
from intrigue.nets.layers import Dense

ABSENT = -1e9
"""The logit of an option that only pads a choice to the length of the longest."""


class Categorical(NamedTuple):
    """Independent choices, with log-probabilities shaped [batch, choices, options]."""

    log_probs: Array

    def sample(self, noise: Array) -> Array:
        below = jnp.cumsum(jnp.exp(self.log_probs), -1)
        passed = below[..., :-1] < noise[..., None] * below[..., -1:]
        return (passed & (self.log_probs[..., 1:] > ABSENT / 2)).sum(-1)

    def mode(self) -> Array:
        return self.log_probs.argmax(-1)

    def log_prob(self, action: Array) -> Array:
        return jnp.where(action[..., None] == jnp.arange(self.log_probs.shape[-1]), self.log_probs, 0).sum((-2, -1))

    def entropy(self) -> Array:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum((-2, -1))


class Gaussian(NamedTuple):
    mean: Array
    log_deviation: Array

    def sample(self, noise: Array) -> Array:
        normal = math.sqrt(2) * jax.lax.erf_inv(jnp.clip(2 * noise - 1, -1 + 1e-7, 1 - 1e-7))
        return self.mean + jnp.exp(self.log_deviation) * normal

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, action: Array) -> Array:
        standardized = (action - self.mean) * jnp.exp(-self.log_deviation)
        return -(standardized**2 / 2 + self.log_deviation + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self) -> Array:
        return jnp.full(self.mean.shape[:-1], (self.log_deviation + math.log(2 * math.pi * math.e) / 2).sum())


class ActionHead(eqx.Module):
    """Starts close to uniform over discrete actions, and to a unit Gaussian over continuous ones."""

    output: Dense
    log_deviation: Array | None
    actions: Actions = eqx.field(static=True)

    def __init__(self, key: Array, inputs: int, actions: Actions) -> None:
        options = int(actions.choices.max()) if actions.discrete else 1
        self.output = Dense(key, inputs, actions.size * options, gain=0.01)
        self.log_deviation = None if actions.discrete else jnp.zeros(actions.size)
        self.actions = actions

    def __call__(self, features: Array) -> Categorical | Gaussian:
        output = self.output(features)
        if self.log_deviation is not None:
            return Gaussian(output, self.log_deviation)
        logits = output.reshape(len(features), self.actions.size, -1)
        exists = np.arange(logits.shape[-1]) < self.actions.choices[:, None]
        return Categorical(jax.nn.log_softmax(logits if exists.all() else jnp.where(exists, logits, ABSENT)))


def random_actions(noise: Array, actions: Actions) -> Array:
    if actions.discrete:
        return jnp.minimum((noise * actions.choices).astype(int), actions.choices - 1)
    return 2 * noise - 1
