"""What PPO and A2C share: the network, advantages, and descent on a rollout."""

import abc
import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from intrigue.agents.actor_critic import ActorCritic, Model, Torso
from intrigue.agents.base import AgentState, Plan
from intrigue.agents.neural import Neural, Shapes, embedding_of
from intrigue.core.chunks import fill_rows, mean_gradient, take
from intrigue.core.moments import Moments
from intrigue.core.options import Count, Fraction, NonNegative, value_at
from intrigue.core.returns import Stream, advantages
from intrigue.core.rollout import Batch
from intrigue.core.spec import Obs, Spec
from intrigue.nets.distributions import ActionHead
from intrigue.nets.features import Embedding
from intrigue.nets.layers import GRU


class Extras(NamedTuple):
    log_prob: Array
    values: Array
    carry: Any
    """The recurrent state before the step."""


class Watched(Extras):
    """Of a step that another agent took. The log-probability is that agent's."""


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
class OnPolicy(Neural):
    """Each reward stream k has its own value head, discount and episodic flag. The policy follows A = Σ_k w_k A_k:

        loss = policy loss − entropy·H + value_weight·Σ_k (V_k − R_k)²

    Returns are standardised by running moments, so that no stream's scale swamps a shared network.
    """

    gae_lambda: Fraction = 0.95
    entropy: NonNegative = 0.02
    value_weight: NonNegative = 0.5
    normalize_advantages: bool = True
    normalize_returns: bool = True
    shared: bool = True
    residual_heads: bool = False
    recurrent: bool = False
    memory: Count = 128

    architecture: ClassVar = (*Neural.architecture, "shared", "residual_heads", "recurrent", "memory")

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if spec.has_large_image:
            settings["hidden"] = (256,)
        elif is_small_vector(spec):
            settings |= {"hidden": (64, 64), "activation": "tanh", "shared": False}
        if not spec.actions.discrete:
            settings["entropy"] = 0.0
        return settings

    def init(self, key: Array, spec: Spec, plan: Plan) -> AgentState:
        policy_key, heads_key, *torso_keys = jax.random.split(key, 3 if self.shared else 4)
        inputs, stem, shapes = self._front(key, spec)
        torsos = [self._torso(torso_key, shapes) for torso_key in torso_keys]
        policy = ActionHead(policy_key, torsos[0].size, spec.actions)
        network = ActorCritic.create(heads_key, stem, torsos, policy, plan.streams, self.residual_heads)
        model = Model(network, inputs, {name: Moments.empty() for name in plan.streams})
        return AgentState(model, self._optimizer().init(self._trained(network)))

    def embedding(self, model: Model) -> Embedding | None:
        return embedding_of(model.inputs, model.network.stem, model.network.torsos[0].encoder)

    def with_embedding(self, model: Model, embedding: Embedding) -> Model:
        return Model(dataclasses.replace(model.network, stem=embedding.features), embedding.inputs, model.returns)

    def initial_carry(self, copies: int) -> Any:
        return [jnp.zeros((copies, self.memory)) if self.recurrent else None for _ in range(1 if self.shared else 2)]

    def act(self, model: Model, carry: Any, obs: Obs, first: Array, noise: Array | None) -> tuple[Any, Array, Extras]:
        next_carry, policy, values = model.network(carry, model.inputs, obs, first[None])
        action = policy.mode() if noise is None else policy.sample(noise)
        return next_carry, action, Extras(policy.log_prob(action), values, carry)

    def watch(self, model: Model, carry: Any, obs: Obs, first: Array, log_prob: Array) -> tuple[Any, Extras]:
        next_carry, _, extras = self.act(model, carry, obs, first, None)
        return next_carry, Watched(log_prob, extras.values, carry)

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

        def loss(trained: ActorCritic, rows: Array) -> tuple[Array, dict[str, Array]]:
            network, obs = self._whole(trained, model.network), take(batch.rollout.observations, rows.reshape(-1))
            _, policy, values = network(take(samples.carry, rows[0]), model.inputs, obs, samples.first[rows])
            return self._loss(policy, values, take(samples, rows.reshape(-1)), isinstance(extras, Watched))

        def descend(learned: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], dict[str, Array]]:
            network, optimizer = learned
            grads, metrics = mean_gradient(loss, network, rows, batch.rollout.chunk)
            return self._descend(network, optimizer, grads, rate), metrics

        length, copies = batch.rollout.reward.shape
        sequences = jnp.arange(batch.size).reshape(length, copies).T.reshape(-1, length if self.recurrent else 1)
        start = self._trained(model.network), state.optimizer
        (trained, optimizer), metrics = lax.scan(descend, start, self._minibatches(key, sequences))
        # The input statistics move last, so the probabilities above were comparable with those recorded.
        model = Model(self._whole(trained, model.network), self._measured(model.inputs, batch), model.returns)
        return AgentState(model, optimizer), jax.tree.map(jnp.mean, metrics)

    @abc.abstractmethod
    def _minibatches(self, key: Array, sequences: Array) -> Array:
        """From step indices [sequences, time] to [updates, time, sequences]. Only a recurrent agent's are long."""

    @abc.abstractmethod
    def _policy_terms(self, log_prob: Array, played_log_prob: Array, advantage: Array) -> dict[str, Array]:
        """Each sample's "policy_loss", and anything else to log."""

    def _importance(self, log_ratio: Array) -> Array:
        """The weight of another agent's step, from log π/μ, unless the policy's loss allows for that itself."""
        return jnp.ones_like(log_ratio)

    def _torso(self, key: Array, shapes: Shapes) -> Torso:
        encoder_key, core_key = jax.random.split(key)
        encoder = self._encoder(encoder_key, shapes)
        return Torso(encoder, GRU(core_key, encoder.size, self.memory) if self.recurrent else None)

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
            obs = take(rollout.observations, rows[indices])
            return model.network(take(after_step, indices), model.inputs, obs, first[indices][None])[2]

        blank = jnp.zeros((size + copies, extras.values.shape[-1]))
        # In a short rollout it is rare for an episode to run out of time.
        chunk = min(rollout.chunk, copies if size < 16 * copies else 2 * copies)
        values = fill_rows(blank, wanted, evaluate, chunk)
        return values[size:], values[:size].reshape(extras.values.shape)

    def _loss(self, policy: Any, values: Array, samples: Samples, is_watched: bool) -> tuple[Array, dict[str, Array]]:
        log_prob = policy.log_prob(samples.action)
        importance = self._importance(lax.stop_gradient(log_prob) - samples.log_prob) if is_watched else 1
        terms = {
            **self._policy_terms(log_prob, samples.log_prob, importance * samples.advantage),
            "value_loss": importance * jnp.square(values - samples.targets).sum(-1),
            "entropy": policy.entropy(),
        }
        means = {name: (samples.weight * term).mean() for name, term in terms.items()}
        return means["policy_loss"] + self.value_weight * means["value_loss"] - self.entropy * means["entropy"], means


def is_small_vector(spec: Spec) -> bool:
    return all(field.kind == "vector" for field in spec.fields) and sum(field.size for field in spec.fields) <= 256
