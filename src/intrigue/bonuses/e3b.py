"""Elliptical episodic bonuses."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from intrigue.bonuses.base import Bonus, Showing
from intrigue.bonuses.fitting import Metrics, fit, new_optimizer
from intrigue.bonuses.prediction import EncoderOptions, encode_both
from intrigue.bonuses.statistics import Statistics
from intrigue.core.options import Positive
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec
from intrigue.nets.dynamics import InverseModel
from intrigue.nets.features import Embedding


class Encoding(NamedTuple):
    embedding: Embedding
    inverse: InverseModel | None
    optimizer: Any


@dataclasses.dataclass(frozen=True)
class Ellipsoid(Statistics):
    """Keeps M = C⁻¹ as a factor S with M = SSᵀ, which rounding cannot make indefinite (Potter's update)."""

    size: int
    ridge: float
    is_whole: bool = False

    def init(self) -> Array:
        return jnp.eye(self.size) * self.ridge**-0.5

    def share(self, state: Encoding, shared: Embedding | None) -> Embedding:
        return state.embedding

    def embed(self, shared: Embedding, obs: Obs) -> Array:
        return shared(obs)

    def novelty(self, factor: Array, features: Array) -> Array:
        return jnp.square(features @ factor).sum()

    def add(self, own: Array, features: Array) -> Array:
        whitened, grown = features @ own, 1 + self.novelty(own, features)
        return own - jnp.outer(own @ whitened, whitened / (grown + jnp.sqrt(grown)))

    def view(self, shared: Embedding, own: Array, features: Array) -> Array:
        return self.ridge * ((own @ own.T)[jnp.triu_indices(self.size)] if self.is_whole else jnp.square(own).sum(1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class E3B(EncoderOptions, Bonus):
    """ψ(s′)ᵀC⁻¹ψ(s′), where C = ridge·I + Σ ψψᵀ over the episode's earlier states (Henaff et al., 2022).

    ψ learns to tell which action was taken, or stays random.

    Departures: ψ has 64 or 32 features, not 1,024; and the bonus is scaled as every other is.
    """

    features: Literal["inverse", "random"] = "inverse"
    ridge: Positive = 0.1

    def feature_count(self, spec: Spec) -> int:
        return self.size or (64 if spec.has_large_image else 32)

    def init(self, key: Array, spec: Spec) -> tuple[Encoding, Array]:
        (encoder_key, inverse_key), spec = jax.random.split(key), Spec(spec.select(self.keys), spec.actions)
        embedding, size = self.blueprint(spec).build(encoder_key, spec), self.feature_count(spec)
        factor = Ellipsoid(size, self.ridge).init()
        if self.features == "random":
            return Encoding(embedding, None, None), factor
        inverse = InverseModel(inverse_key, size, spec.actions, self.model_width(spec))
        return Encoding(embedding, inverse, new_optimizer(self, (embedding.features, inverse))), factor

    def statistics(self, spec: Spec, showing: Showing) -> Statistics:
        size = self.feature_count(Spec(spec.select(self.keys), spec.actions))
        return Ellipsoid(size, self.ridge, showing.ellipsoid == "matrix")

    def embedding(self, state: Encoding) -> Embedding:
        return state.embedding

    def prepare(self, state: Encoding, batch: Batch) -> Encoding:
        inputs = state.embedding.inputs.measure(batch, arrivals=True, limit=self.calibration)
        return state._replace(embedding=state.embedding._replace(inputs=inputs))

    def embed(self, state: Encoding, obs: Obs) -> Array:
        return state.embedding(obs)

    def begin(self, state: Encoding, memory: Array, obs: Obs, features: Array) -> Array:
        return Ellipsoid(len(memory), self.ridge).begin(features)

    def step(self, state: Encoding, memory: Array, transition: Transition) -> tuple[Array, Array]:
        ellipsoid, arrival = Ellipsoid(len(memory), self.ridge), transition.next_features
        return ellipsoid.add(memory, arrival), ellipsoid.novelty(memory, arrival)

    def update(self, state: Encoding, batch: Batch, key: Array) -> tuple[Encoding, Metrics]:
        if state.inverse is None:
            return state, {}
        inputs, features = state.embedding

        def loss(networks: Any, indices: Array) -> tuple[Array, Metrics]:
            (features, inverse), rows = networks, batch.take(indices)
            error, accuracy = inverse.judge(*encode_both(Embedding(inputs, features), rows), rows.action)
            return error, {"inverse_loss": error, "inverse_accuracy": accuracy}

        (features, inverse), optimizer, metrics = fit(
            self, loss, (features, state.inverse), state.optimizer, batch, key
        )
        return Encoding(Embedding(inputs, features), inverse, optimizer), metrics
