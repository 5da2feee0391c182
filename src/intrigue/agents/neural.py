"""What every agent with a network shares: how it reads observations, and how it descends."""

import abc
import dataclasses
from typing import Any, ClassVar, TypeVar

import jax
import optax
from jax import Array

from intrigue.agents.base import Agent
from intrigue.core.options import Count, NonNegative, Schedule
from intrigue.core.rollout import Batch
from intrigue.core.spec import Obs, Spec, views_in
from intrigue.nets.encoder import Convolutions, Encoder
from intrigue.nets.features import Embedding, Features
from intrigue.nets.inputs import Inputs, needs_scaling
from intrigue.nets.layers import Activation

STEM = "features"
IMAGE_CALIBRATION = 10_000
"""With `normalize_images`, the images' statistics stop changing once they cover this many observations."""

Shapes = dict[str, tuple[int, ...]]
Network = TypeVar("Network", bound=Any)
"""A module whose `stem` is an encoder from another run, or None."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Neural(Agent):
    learning_rate: Schedule = 1e-3
    max_gradient_norm: NonNegative = 0.5
    normalize_observations: bool = True
    normalize_images: bool = False
    hidden: tuple[Count, ...] = (128, 128)
    activation: Activation = "relu"
    convolutions: Convolutions | None = None
    map_convolutions: Convolutions | None = None

    architecture: ClassVar[tuple[str, ...]] = (
        "hidden",
        "activation",
        "convolutions",
        "map_convolutions",
        "normalize_observations",
        "normalize_images",
        "encoder",
    )

    @abc.abstractmethod
    def _scaling(self) -> optax.GradientTransformation:
        """From a clipped gradient to the direction of descent."""

    def _front(self, key: Array, spec: Spec) -> tuple[Inputs, Features | None, Shapes]:
        """The inputs, any encoder from another run, and the shapes of what the agent's own layers read."""
        views = {view.name: view.shape for view in spec.views}
        if self.encoder is not None:
            inputs, stem = self.encoder.build(key, spec)
            return inputs, stem, {STEM: (stem.size,), **views}
        fields = [field for field in spec.fields if needs_scaling(field, self.normalize_images)]
        inputs = Inputs.create(spec.fields, fields if self.normalize_observations else (), clip=10.0, pooled=True)
        return inputs, None, inputs.shapes() | views

    def _encoder(self, key: Array, shapes: Shapes) -> Encoder:
        return Encoder(key, shapes, self.hidden, self.activation, self.convolutions, self.map_convolutions)

    def _measured(self, inputs: Inputs, batch: Batch) -> Inputs:
        if self.freeze_encoder:
            return inputs
        return inputs.measure(batch, arrivals=False, limit=IMAGE_CALIBRATION if self.encoder is None else 0)

    def _trained(self, network: Any) -> Any:
        return dataclasses.replace(network, stem=None) if self.freeze_encoder else network

    def _whole(self, trained: Network, network: Network) -> Network:
        return dataclasses.replace(trained, stem=network.stem) if self.freeze_encoder else trained

    def _optimizer(self) -> optax.GradientTransformation:
        clipping = optax.clip_by_global_norm(self.max_gradient_norm) if self.max_gradient_norm else optax.identity()
        return optax.chain(clipping, self._scaling())

    def _descend(self, trained: Network, optimizer: Any, grads: Network, rate: Array) -> tuple[Network, Any]:
        direction, optimizer = self._optimizer().update(grads, optimizer)
        return jax.tree.map(lambda weight, step: weight - rate * step, trained, direction), optimizer


def embedding_of(inputs: Inputs, stem: Features | None, encoder: Encoder) -> Embedding | None:
    """None where the encoder also reads SOFE's views, which another run would not have."""
    if stem is None and encoder.names != tuple(field.name for field in inputs.fields):
        return None
    return Embedding(inputs, stem or Features(encoder, None))


def read(inputs: Inputs, stem: Features | None, obs: Obs) -> dict[str, Any]:
    """What an agent's own layers read: the observation or another run's features of it, and SOFE's views."""
    seen = inputs(obs, indices=True)
    return (seen if stem is None else {STEM: stem(seen)}) | views_in(obs)
