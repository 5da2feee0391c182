"""Advantage actor-critic."""

import dataclasses
import math

import jax.numpy as jnp
import optax
from jax import Array

from intrigue.agents.on_policy import OnPolicy
from intrigue.core.options import Count, Fraction, NonNegative, Positive, Schedule


@dataclasses.dataclass(frozen=True, kw_only=True)
class A2C(OnPolicy):
    """Synchronous advantage actor-critic (Mnih et al., 2016): one step of RMSprop on each short rollout.

    The policy's loss is −A·log π(a | s). An exploiter weighs both losses by π/μ, up to `max_importance`.
    """

    rollout: Count = 5
    learning_rate: Schedule = 7e-4
    gae_lambda: Fraction = 1.0
    entropy: NonNegative = 0.01
    rmsprop_decay: Fraction = 0.99
    rmsprop_epsilon: Positive = 1e-5
    max_importance: Positive | None = None

    def _scaling(self) -> optax.GradientTransformation:
        return optax.scale_by_rms(self.rmsprop_decay, self.rmsprop_epsilon, eps_in_sqrt=False)

    def _minibatches(self, key: Array, sequences: Array) -> Array:
        return sequences.T[None]

    def _importance(self, log_ratio: Array) -> Array:
        return jnp.exp(jnp.minimum(log_ratio, math.log(self.max_importance or 1e6)))

    def _policy_terms(self, log_prob: Array, played_log_prob: Array, advantage: Array) -> dict[str, Array]:
        return {"policy_loss": -advantage * log_prob}
