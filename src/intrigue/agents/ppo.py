"""Proximal policy optimisation."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import optax
from jax import Array, lax

from intrigue.agents.actor_critic import ActorCritic, Model, Torso
from intrigue.agents.base import Agent, AgentState
from intrigue.core.chunks import fill_rows, mean_gradient, permutation, take
from intrigue.core.moments import Moments
from intrigue.core.options import Count, Fraction, NonNegative, Positive, Schedule, value_at
from intrigue.core.returns import Stream, advantages
from intrigue.core.rollout import Batch
from intrigue.core.spec import Field, Obs, Spec
from intrigue.nets.distributions import ActionHead
from intrigue.nets.encoder import Convolutions, Encoder
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import GRU, Activation


class Extras(NamedTuple):
    log_prob: Array
    values: Array
    carry: Any
    """The recurrent state before the step."""


class Samples(NamedTuple):
    """One row per step of the rollout."""

    action: Array
    log_prob: Array
    advantage: Array
    targets: Array
    weight: Array
    first: Array
    carry: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPO(Agent):
    """Proximal policy optimisation (Schulman et al., 2017), feed-forward or recurrent.

    Each reward stream k has its own value head, discount and episodic flag. The policy follows A = Σ_k w_k A_k:

        loss = −min(ρA, clip(ρ, 1 ± ε)A) − entropy·H + value_weight·Σ_k (V_k − R_k)²

    Departure: returns are standardised by running moments, so that no stream's scale swamps a shared network.
    """

    epochs: Count = 3
    minibatches: Count = 8
    shuffle: bool = True
    learning_rate: Schedule = 1e-3
    adam_epsilon: Positive = 1e-5
    max_gradient_norm: NonNegative = 0.5
    clip: Positive = 0.2
    gae_lambda: Fraction = 0.95
    entropy: NonNegative = 0.02
    value_weight: NonNegative = 0.5
    normalize_observations: bool = True
    normalize_advantages: bool = True
    normalize_returns: bool = True
    hidden: Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)] = (128, 128)
    activation: Activation = "relu"
    convolutions: Convolutions | None = None
    shared: bool = True
    residual_heads: bool = False
    recurrent: bool = False
    memory: Count = 128

    architecture: ClassVar = (
        "hidden",
        "activation",
        "convolutions",
        "shared",
        "residual_heads",
        "recurrent",
        "memory",
        "normalize_observations",
    )

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if spec.has_large_image:
            settings |= {"hidden": (256,), "rollout": 128, "learning_rate": 2.5e-4}
        elif spec.has_symbolic_grid:
            settings |= {"minibatches": 16, "gae_lambda": 0.9}
        elif all(field.kind == "vector" for field in spec.fields) and sum(field.size for field in spec.fields) <= 256:
            settings |= {"hidden": (64, 64), "activation": "tanh", "shared": False, "epochs": 8}
        if not spec.actions.discrete:
            settings["entropy"] = 0.0
        return settings

    def init(self, key: Array, spec: Spec, streams: Sequence[str]) -> AgentState:
        standardized = filter(_needs_scaling, spec.fields) if self.normalize_observations else ()
        inputs = Inputs.create(spec.fields, standardized, clip=10.0)
        policy_key, heads_key, *torso_keys = jax.random.split(key, 3 if self.shared else 4)
        torsos = [self._torso(torso_key, inputs) for torso_key in torso_keys]
        policy = ActionHead(policy_key, torsos[0].size, spec.actions)
        network: Any = ActorCritic.create(heads_key, torsos, policy, streams, self.residual_heads)
        model = Model(network, inputs, {name: Moments.empty() for name in streams})
        return AgentState(model, self._optimizer().init(network))

    def initial_carry(self, copies: int) -> Any:
        return [jnp.zeros((copies, self.memory)) if self.recurrent else None for _ in range(1 if self.shared else 2)]

    def act(self, model: Model, carry: Any, obs: Obs, first: Array, noise: Array | None) -> tuple[Any, Array, Extras]:
        next_carry, policy, values = model.network(carry, model.inputs(obs), first[None])
        action = policy.mode() if noise is None else policy.sample(noise)
        return next_carry, action, Extras(policy.log_prob(action), values, carry)

    def update(
        self,
        state: AgentState,
        carry: Any,
        batch: Batch,
        extras: Extras,
        streams: dict[str, Stream],
        steps: Array,
        key: Array,
    ) -> tuple[AgentState, dict[str, Array]]:
        model, samples = self._samples(state.model, carry, batch, extras, streams)
        rate = value_at(self.learning_rate, steps)

        def loss(network: ActorCritic, rows: Array) -> tuple[Array, dict[str, Array]]:
            inputs = model.inputs(take(batch.rollout.observations, rows.reshape(-1)))
            _, policy, values = network(take(samples.carry, rows[0]), inputs, samples.first[rows])
            return self._loss(policy, values, take(samples, rows.reshape(-1)))

        def descend(learned: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], dict[str, Array]]:
            network, optimizer = learned
            grads, metrics = mean_gradient(loss, network, rows, batch.rollout.chunk)
            direction, optimizer = self._optimizer().update(grads, optimizer)
            return (jax.tree.map(lambda weight, step: weight - rate * step, network, direction), optimizer), metrics

        minibatches = self._minibatches(key, *batch.rollout.reward.shape)
        (network, optimizer), metrics = lax.scan(descend, (model.network, state.optimizer), minibatches)
        # The input statistics move last, so the probabilities above were comparable with those recorded.
        inputs = batch.fold(lambda inputs, rows, mask: inputs.update(rows.obs, mask), model.inputs)
        return AgentState(Model(network, inputs, model.returns), optimizer), jax.tree.map(jnp.mean, metrics)

    def _torso(self, key: Array, inputs: Inputs) -> Torso:
        encoder_key, core_key = jax.random.split(key)
        encoder = Encoder(encoder_key, inputs.shapes(), self.hidden, self.activation, self.convolutions)
        return Torso(encoder, GRU(core_key, encoder.size, self.memory) if self.recurrent else None)

    def _optimizer(self) -> optax.GradientTransformation:
        clipping = optax.clip_by_global_norm(self.max_gradient_norm) if self.max_gradient_norm else optax.identity()
        return optax.chain(clipping, optax.scale_by_adam(eps=self.adam_epsilon))

    def _samples(
        self, model: Model, carry: Any, batch: Batch, extras: Extras, streams: dict[str, Stream]
    ) -> tuple[Model, Samples]:
        """Advantages and value targets, and the model with those targets added to its return statistics."""
        rollout, valid = batch.rollout, batch.rollout.mask
        centre, scale = model.return_units()
        last, final = self._bootstrap_values(model, carry, batch, extras)
        values, final = jnp.concatenate([extras.values, last[None]]) * scale + centre, final * scale + centre
        advantage, targets, returns = jnp.zeros(valid.shape), [], dict(model.returns)
        for column, (name, stream) in enumerate(sorted(streams.items())):
            ends = rollout.terminated, rollout.truncated
            own = advantages(stream, values[..., column], final[..., column], *ends, valid, self.gae_lambda)
            advantage += stream.weight * own
            targets.append(own + values[:-1, :, column])
            if self.normalize_returns:
                returns[name] = returns[name].update(targets[-1].reshape(-1), valid.reshape(-1))
        if self.normalize_advantages:
            moments = Moments.empty().update(advantage.reshape(-1), valid.reshape(-1))
            advantage = (advantage - moments.mean) / (moments.deviation + 1e-8)
        model = model._replace(returns=returns)
        centre, scale = model.return_units()
        weight = valid * (valid.size / jnp.maximum(valid.sum(), 1))
        standardized = (jnp.stack(targets, -1) - centre) / scale
        samples = Samples(
            rollout.action, extras.log_prob, advantage, standardized, weight, rollout.first[:-1], extras.carry
        )
        return model, jax.tree.map(lambda array: array.reshape(rollout.size, *array.shape[2:]), samples)

    def _bootstrap_values(self, model: Model, carry: Any, batch: Batch, extras: Extras) -> tuple[Array, Array]:
        """The values of the rollout's last observations, and of the last ones of episodes that ran out of time."""
        rollout = batch.rollout
        size, copies = rollout.size, rollout.reward.shape[1]
        # Both kinds go through one loop, so that the network is compiled once.
        wanted = jnp.concatenate([(rollout.truncated & ~rollout.terminated).reshape(-1), jnp.ones(copies, bool)])
        rows = jnp.concatenate([batch.arrival_rows, size + jnp.arange(copies)])
        first = jnp.concatenate([jnp.zeros(size, bool), rollout.first[-1]])
        after_step = jax.tree.map(
            lambda before, last: jnp.concatenate([before.reshape(size, -1)[copies:], last, last]), extras.carry, carry
        )

        def evaluate(indices: Array) -> Array:
            inputs = model.inputs(take(rollout.observations, rows[indices]))
            return model.network(take(after_step, indices), inputs, first[indices][None])[2]

        blank = jnp.zeros((size + copies, extras.values.shape[-1]))
        values = fill_rows(blank, wanted, evaluate, min(rollout.chunk, 2 * copies))
        return values[size:], values[:size].reshape(extras.values.shape)

    def _minibatches(self, key: Array, length: int, copies: int) -> Array:
        """Step indices, [updates, time, sequences]. A recurrent agent gets whole copies; others, single steps."""
        sequences = jnp.arange(length * copies).reshape(length, copies).T.reshape(-1, length if self.recurrent else 1)
        count = min(self.minibatches, len(sequences))
        size = len(sequences) // count

        def epoch(key: Array) -> Array:
            is_shuffled = self.shuffle or len(sequences) % count  # or the same remainder would always be left out
            order = sequences[permutation(key, len(sequences))] if is_shuffled else sequences
            return order[: count * size].reshape(count, size, -1).swapaxes(1, 2)

        return jax.vmap(epoch)(jax.random.split(key, self.epochs)).reshape(self.epochs * count, -1, size)

    def _loss(self, policy: Any, values: Array, samples: Samples) -> tuple[Array, dict[str, Array]]:
        log_ratio = policy.log_prob(samples.action) - samples.log_prob
        # Bounded, since an overflow would turn even a clipped sample's zero gradient into NaN.
        ratio = jnp.exp(jnp.minimum(log_ratio, 20))
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)
        terms = {
            "policy_loss": -jnp.minimum(ratio * samples.advantage, clipped * samples.advantage),
            "value_loss": jnp.square(values - samples.targets).sum(-1),
            "entropy": policy.entropy(),
            "kl": ratio - 1 - log_ratio,
        }
        means = {name: (samples.weight * term).mean() for name, term in terms.items()}
        return means["policy_loss"] + self.value_weight * means["value_loss"] - self.entropy * means["entropy"], means


def _needs_scaling(field: Field) -> bool:
    """Flags and one-hot vectors are on a good scale already, and so are images once divided by their range."""
    if field.kind == "image":
        return not field.bounded
    return field.kind == "vector" and not (min(field.low) >= 0 and max(field.high) <= 1)
