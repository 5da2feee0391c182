"""What the bonuses that predict a step's outcome have in common: an encoder, a forward model and their training."""

import abc
import dataclasses
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
from jax import Array

from intrigue.bonuses.base import Bonus
from intrigue.bonuses.counts import Keys
from intrigue.bonuses.fitting import Metrics, fit, new_optimizer
from intrigue.core.options import Count, Options, Positive
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec
from intrigue.nets.dynamics import ForwardModel
from intrigue.nets.encoder import Convolutions
from intrigue.nets.features import Blueprint, Embedding, Features
from intrigue.nets.inputs import Inputs, needs_scaling


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderShape(Options):
    keys: Keys = None
    size: Count | None = None
    """The number of features: by default 256 with a large image, and otherwise 64."""
    hidden: tuple[Count, ...] | None = None
    """The encoder's dense layers: by default (128,), or none where convolutions read every entry."""
    convolutions: Convolutions | None = None
    width: Count | None = None
    """Of the forward and inverse models: by default 256 with a large image, and otherwise 128."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForwardShape(EncoderShape):
    blocks: Annotated[int, msgspec.Meta(ge=0, le=64)] = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderOptions(EncoderShape):
    normalize_images: bool = True
    calibration: Count | None = 10_000
    """The images' statistics stop changing once they cover this many observations."""
    learning_rate: Positive = 3e-4
    epochs: Count = 1
    batch_size: Count = 256
    samples: Count | None = None

    def feature_count(self, spec: Spec) -> int:
        return self.size or (256 if spec.has_large_image else 64)

    def model_width(self, spec: Spec) -> int:
        return self.width or (256 if spec.has_large_image else 128)

    def blueprint(self, spec: Spec) -> Blueprint:
        has_only_images = all(field.kind == "image" for field in spec.fields)
        return Blueprint(
            keys=tuple(field.name for field in spec.fields),
            stacked=True,
            standardized=tuple(field.name for field in spec.fields if needs_scaling(field, self.normalize_images)),
            clip=10.0,
            pooled=True,
            hidden=(() if has_only_images else (128,)) if self.hidden is None else self.hidden,
            activation="leaky_relu",
            convolutions=self.convolutions,
            features=self.feature_count(spec),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictionOptions(EncoderOptions, ForwardShape):
    pass


class Networks(NamedTuple):
    features: Features | None
    """None while it is frozen, to keep it from the optimiser."""
    forward: Any
    auxiliary: Any = None
    """What trains the encoder: an inverse model, or a decoder."""


class Model(NamedTuple):
    inputs: Inputs
    frozen: Features | None
    networks: Networks
    optimizer: Any


class Prediction(PredictionOptions, Bonus):
    """Pays mean((f(φ(s), a) − φ(s′))²). A subclass says how the encoder φ learns."""

    @abc.abstractmethod
    def networks(self, key: Array, spec: Spec, embedding: Embedding) -> Networks: ...

    def encoder_loss(
        self, networks: Networks, inputs: Inputs, rows: Transition, key: Array
    ) -> tuple[Array, Array, Array, Metrics]:
        """φ(s) and φ(s′) as the forward loss may see them, and the encoder's own loss with its metrics."""
        return rows.features, rows.next_features, jnp.zeros(()), {}

    def init(self, key: Array, spec: Spec) -> tuple[Model, None]:
        encoder_key, networks_key = jax.random.split(key)
        spec = Spec(spec.select(self.keys), spec.actions)
        embedding = self.blueprint(spec).build(encoder_key, spec)
        networks = self.networks(networks_key, spec, embedding)
        frozen = embedding.features if networks.features is None else None
        return Model(embedding.inputs, frozen, networks, new_optimizer(self, networks)), None

    def forward_model(self, key: Array, spec: Spec, embedding: Embedding) -> ForwardModel:
        return ForwardModel(key, embedding.features.size, spec.actions, self.model_width(spec), self.blocks)

    def embedding(self, state: Model) -> Embedding:
        features = state.frozen or state.networks.features
        assert features is not None
        return Embedding(state.inputs, features)

    def prepare(self, state: Model, batch: Batch) -> Model:
        return state._replace(inputs=state.inputs.measure(batch, arrivals=True, limit=self.calibration))

    def embed(self, state: Model, obs: Obs) -> Array | None:
        return self.embedding(state)(obs)

    def step(self, state: Model, memory: None, transition: Transition) -> tuple[None, Array]:
        return memory, self.pay(state, jax.tree.map(lambda array: array[None], transition))

    def pay(self, state: Model, row: Transition) -> Array:
        """The bonus of a batch that holds one transition."""
        return jnp.square(state.networks.forward(row.features, row.action) - row.next_features).mean()

    def loss(self, networks: Networks, inputs: Inputs, rows: Transition, key: Array) -> tuple[Array, Metrics]:
        return with_forward_loss(networks, rows.action, *self.encoder_loss(networks, inputs, rows, key))

    def update(self, state: Model, batch: Batch, key: Array) -> tuple[Model, Metrics]:
        order_key, noise_key = jax.random.split(key)

        def loss(networks: Networks, indices: Array) -> tuple[Array, Metrics]:
            return self.loss(networks, state.inputs, batch.take(indices), jax.random.fold_in(noise_key, indices[0]))

        networks, optimizer, metrics = fit(self, loss, state.networks, state.optimizer, batch, order_key)
        return state._replace(networks=networks, optimizer=optimizer), metrics


def encode_both(embedding: Embedding, rows: Transition) -> list[Array]:
    """φ(s) and φ(s′), in one pass."""
    return jnp.split(embedding(jax.tree.map(lambda *sides: jnp.concatenate(sides), rows.obs, rows.next_obs)), 2)


def with_forward_loss(
    networks: Networks, action: Array, before: Array, after: Array, encoder_loss: Array, metrics: Metrics
) -> tuple[Array, Metrics]:
    error = jnp.square(networks.forward(before, action) - after).mean()
    return encoder_loss + error, {**metrics, "forward_loss": error}
