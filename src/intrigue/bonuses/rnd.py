"""Random network distillation."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from intrigue.bonuses.base import Bonus
from intrigue.bonuses.counts import Keys
from intrigue.core.chunks import mean_gradient
from intrigue.core.options import Count, Options, Positive
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec, newest, unstacked
from intrigue.nets.encoder import Encoder
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import Dense


class Network(eqx.Module):
    encoder: Encoder
    layers: list[Dense]

    def __init__(self, key: Array, inputs: Inputs, hidden: tuple[int, ...], head: tuple[int, ...]) -> None:
        encoder_key, *keys = jax.random.split(key, 1 + len(head))
        self.encoder = Encoder(encoder_key, inputs.shapes(), hidden, "leaky_relu")
        self.layers = list(map(Dense, keys, (self.encoder.size, *head), head))

    def __call__(self, inputs: dict[str, Array]) -> Array:
        x = self.encoder(inputs)
        for layer in self.layers[:-1]:
            x = jax.nn.relu(layer(x))
        return self.layers[-1](x)


class Distillation(NamedTuple):
    inputs: Inputs
    target: Network
    predictor: Network
    optimizer: Any


class Prediction(NamedTuple):
    error: Array
    target: Array
    """Kept for training, so that the frozen network sees each observation once."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillationOptions(Options):
    keys: Keys = None
    features: Count = 128
    hidden: tuple[Count, ...] | None = None
    """Dense layers of both networks: by default (256,), or none where convolutions read every entry."""
    predictor_hidden: tuple[Count, ...] = ()
    learning_rate: Positive = 1e-3
    epochs: Count = 1
    batch_size: Count = 256
    samples: Count | None = None
    """The most transitions of a rollout to train on in each epoch."""


class RND(DistillationOptions, Bonus):
    """mean((predictor(x) − target(x))²): the error in predicting a frozen random network (Burda et al., 2018).

    x is the newest frame of s′, standardised by running moments and clipped to ±5; categories are one-hot instead.

    Departures: an episode's last step scores its true last observation, not the next episode's first; the moments
    take in a rollout before it is scored, not after; and the predictor trains on a fixed number of samples, where
    the original masks each at random.
    """

    def init(self, key: Array, spec: Spec) -> tuple[Distillation, None]:
        fields = unstacked(spec.select(self.keys))
        inputs = Inputs.create(fields, (field for field in fields if field.kind != "categories"), clip=5.0)
        hidden = self.hidden
        if hidden is None:
            hidden = () if all(field.kind == "image" for field in fields) else (256,)
        target_key, predictor_key = jax.random.split(key)
        target = Network(target_key, inputs, hidden, (self.features,))
        predictor: Any = Network(predictor_key, inputs, hidden, (*self.predictor_hidden, self.features))
        return Distillation(inputs, target, predictor, optax.adam(self.learning_rate).init(predictor)), None

    def prepare(self, state: Distillation, batch: Batch) -> Distillation:
        def measure(inputs: Inputs, rows: Transition, mask: Array) -> Inputs:
            return inputs.update(newest(inputs.fields, rows.next_obs), mask)

        return state._replace(inputs=batch.fold(measure, state.inputs))

    def embed(self, state: Distillation, obs: Obs) -> Prediction:
        inputs = _read(state, obs)
        target = state.target(inputs)
        return Prediction(jnp.square(state.predictor(inputs) - target).mean(-1), target)

    def step(self, state: Distillation, memory: None, transition: Transition) -> tuple[None, Array]:
        return memory, transition.next_features.error

    def update(self, state: Distillation, batch: Batch, key: Array) -> tuple[Distillation, dict[str, Array]]:
        def loss(predictor: Network, indices: Array) -> tuple[Array, Array]:
            rows = batch.take(indices)
            error = jnp.square(predictor(_read(state, rows.next_obs)) - rows.next_features.target).mean()
            return error, error

        def descend(learned: tuple[Any, Any], indices: Array) -> tuple[tuple[Any, Any], Array]:
            predictor, optimizer = learned
            grads, error = mean_gradient(loss, predictor, indices, batch.rollout.chunk)
            updates, optimizer = optax.adam(self.learning_rate).update(grads, optimizer)
            return (optax.apply_updates(predictor, updates), optimizer), error

        samples = min(self.samples or batch.size, batch.size)
        size = min(self.batch_size, samples)
        orders = jax.vmap(batch.shuffled)(jax.random.split(key, self.epochs))
        minibatches = orders[:, : samples // size * size].reshape(-1, size)
        (predictor, optimizer), errors = lax.scan(descend, (state.predictor, state.optimizer), minibatches)
        return state._replace(predictor=predictor, optimizer=optimizer), {"rnd_loss": errors.mean()}


def _read(state: Distillation, obs: Obs) -> dict[str, Array]:
    return state.inputs(newest(state.inputs.fields, obs))
