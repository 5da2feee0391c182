"""Curiosity in features that an inverse model learns: ICM, and RIDE."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from intrigue.bonuses.base import Bonus, Combination
from intrigue.bonuses.counts import Counts
from intrigue.bonuses.fitting import Metrics, fit, is_one_step
from intrigue.bonuses.prediction import Model, Networks, Prediction, PredictionOptions, encode_both, with_forward_loss
from intrigue.core.chunks import recall, take
from intrigue.core.options import Count, NonNegative, shared_options
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Spec
from intrigue.nets.dynamics import InverseModel
from intrigue.nets.features import Embedding, Features
from intrigue.nets.inputs import Inputs


@dataclasses.dataclass(frozen=True, kw_only=True)
class InverseOptions(PredictionOptions):
    forward_gradient: Literal["none", "input", "both"] = "none"
    """Through which of φ(s) and φ(s′) the forward loss trains the encoder."""
    inverse_weight: NonNegative = 1.0


class ICM(InverseOptions, Prediction):
    """mean((f(φ(s), a) − φ(s′))²), where φ learns to tell which action was taken (Pathak et al., 2017).

        loss = inverse_weight·(−log p(a | φ(s), φ(s′))) + mean((f(φ(s), a) − φ(s′))²)

    Departures: the error is a mean, not half a sum; and by default the forward loss leaves the encoder alone.
    """

    def networks(self, key: Array, spec: Spec, embedding: Embedding) -> Networks:
        forward_key, inverse_key = jax.random.split(key)
        inverse = InverseModel(inverse_key, embedding.features.size, spec.actions, self.model_width(spec))
        return Networks(embedding.features, self.forward_model(forward_key, spec, embedding), inverse)

    def encoder_loss(
        self, networks: Networks, inputs: Inputs, rows: Transition, key: Array
    ) -> tuple[Array, Array, Array, Metrics]:
        assert networks.features is not None
        before, after = encode_both(Embedding(inputs, networks.features), rows)
        return self._judge(networks, before, after, rows.action)

    def update(self, state: Model, batch: Batch, key: Array) -> tuple[Model, Metrics]:
        if not is_one_step(self, batch):
            return super().update(state, batch, key)
        rollout = batch.rollout

        def encode(features: Features, rows: Array) -> Array:
            return features(state.inputs(take(rollout.observations, rows)))

        # The features that were scored are still current, and most are both one step's s′ and the next one's s.
        def loss(networks: Networks, indices: Array) -> tuple[Array, Metrics]:
            features = recall(
                rollout.features, encode, networks.features, rollout.used_rows(), rollout.observation_chunk
            )
            rows = batch.with_features(features).take(indices)
            judged = self._judge(networks, rows.features, rows.next_features, rows.action)
            return with_forward_loss(networks, rows.action, *judged)

        networks, optimizer, metrics = fit(self, loss, state.networks, state.optimizer, batch, key, batch.size)
        return state._replace(networks=networks, optimizer=optimizer), metrics

    def _judge(
        self, networks: Networks, before: Array, after: Array, action: Array
    ) -> tuple[Array, Array, Array, Metrics]:
        loss, accuracy = networks.auxiliary.judge(before, after, action)
        before = lax.stop_gradient(before) if self.forward_gradient == "none" else before
        after = after if self.forward_gradient == "both" else lax.stop_gradient(after)
        return before, after, self.inverse_weight * loss, {"inverse_loss": loss, "inverse_accuracy": accuracy}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RIDE(InverseOptions, Combination):
    """‖φ(s′) − φ(s)‖ / √N(s′): how much a step changes `ICM`'s features (Raileanu and Rocktäschel, 2020).

    N counts the episode's visits, as in `Counts`.
    """

    bins: Count = 20

    @property
    def parts(self) -> tuple[Bonus, ...]:
        return ICM(**shared_options(self, InverseOptions)), Counts(keys=self.keys, bins=self.bins)

    def combine(self, rewards: tuple[Array, ...], transition: Transition) -> Array:
        return jnp.linalg.norm(transition.next_features[0] - transition.features[0]) * rewards[1]
