"""Deep Q-learning."""

import dataclasses
import math
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import optax
from jax import Array, lax

from intrigue.agents.base import AgentState, Plan
from intrigue.agents.neural import Neural, embedding_of
from intrigue.agents.q_network import QNetwork, replayed_returns, value_of
from intrigue.agents.replay import STEP, Replay
from intrigue.agents.tries import Tries
from intrigue.core.chunks import chunk_rows, mean_gradient, take
from intrigue.core.errors import UsageError
from intrigue.core.options import Count, Fraction, NonNegative, Positive, Schedule, Steps, value_at
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch
from intrigue.core.spec import Obs, Spec
from intrigue.nets.features import Embedding
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import Dense

MAX_OPTIONS = 4096
OPTIMISM = "optimism"
"""The name of a head, which sorts after those of the streams."""


class QModel(NamedTuple):
    network: QNetwork
    inputs: Inputs


class Guide(NamedTuple):
    epsilon: Array
    tries: Tries | None


class Learning(NamedTuple):
    adam: Any
    target: Any
    updates: Array


class Chosen(NamedTuple):
    log_prob: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class DQN(Neural):
    """Double deep Q-learning with n-step returns (Mnih et al., 2015; van Hasselt et al., 2016).

    Each reward stream k has a head for its weighted return, and the agent acts on their sum Q:

        Q_k(s, a) ← Σ_{j<n} γ_k^j·w_k·r_{k,j} + γ_k^n·Q̄_k(s_n, argmax Q(s_n, ·))

    `optimism`/(n(s, a) + 1)² is added to Q when exploring and bootstrapping (after Rashid et al., 2020). What it
    adds to the returns has a head of its own, capped at `optimism`, so that evaluation can leave all of it out.
    """

    rollout: Count = 4
    learning_rate: Schedule = 5e-4
    max_gradient_norm: NonNegative = 10.0
    adam_epsilon: Positive = 1e-5
    replay: Count = 100_000
    replay_repeats: NonNegative = 0.0
    """Above 0, the n-th try of an action in a state is stored with the chance `replay_repeats`/n."""
    rescore: bool = True
    batch_size: Count = 128
    update_every: Annotated[float, msgspec.Meta(ge=1e-3, le=1e9)] = 16
    """In stored steps."""
    learning_starts: Steps = 1000
    n_step: Annotated[int, msgspec.Meta(ge=1, le=256)] = 3
    target_rate: Fraction = 0.005
    offset_rate: Fraction = 0.1
    """How much of its mean error each head's bias takes on in an update."""
    epsilon: Schedule = ((0, 1.0), (50_000, 0.02))
    eval_epsilon: Fraction = 0.001
    optimism: NonNegative = 0.0
    optimism_discount: Fraction = 0.9
    count_slots: Count = 2**20

    explores_apart: ClassVar = True

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        if spec.has_large_image:
            return {"hidden": (256,), "learning_rate": 2.5e-4, "batch_size": 64, "epsilon": ((0, 1), (500_000, 0.01))}
        return {}

    @property
    def rescores(self) -> bool:
        return self.rescore

    def init(self, key: Array, spec: Spec, plan: Plan) -> AgentState:
        self._check(spec, plan)
        names, options = (*plan.streams, *[OPTIMISM] * bool(self.optimism)), int(spec.actions.choices.prod())
        encoder_key, cells_key, *head_keys = jax.random.split(key, 2 + len(names))
        inputs, stem, shapes = self._front(key, spec)
        encoder = self._encoder(encoder_key, shapes)
        heads = {name: Dense(key, encoder.size, options, 0.01) for name, key in zip(names, head_keys, strict=True)}
        network = QNetwork(stem, encoder, heads, spec)
        trained = self._trained(network)
        tries = Tries.empty(cells_key, spec, self.count_slots) if self.optimism or self.replay_repeats else None
        return AgentState(
            QModel(network, inputs),
            Learning(self._optimizer().init(trained), trained, jnp.zeros((), int)),
            Guide(value_at(self.epsilon, jnp.zeros(())), tries),
            Replay.empty(spec, self.replay, plan.copies, plan.streams),
        )

    def embedding(self, model: QModel) -> Embedding | None:
        return embedding_of(model.inputs, model.network.stem, model.network.encoder)

    def with_embedding(self, model: QModel, embedding: Embedding) -> QModel:
        return QModel(dataclasses.replace(model.network, stem=embedding.features), embedding.inputs)

    def initial_carry(self, copies: int) -> None:
        return None

    def act(self, model: QModel, carry: None, obs: Obs, first: Array, noise: Array | None) -> tuple[None, Array, Any]:
        values = model.network(model.inputs, obs)[:, : -1 if self.optimism else None]
        return None, *_choose(values.sum(1), self.eval_epsilon, noise, model.network.spec)

    def explore(
        self, model: QModel, guide: Guide, carry: None, obs: Obs, first: Array, noise: Array | None
    ) -> tuple[None, Array, Chosen]:
        values = self._hopeful(model.network(model.inputs, obs), self._hope(guide.tries, model.network.spec, obs))
        return None, *_choose(values.sum(1), jnp.minimum(guide.epsilon, 1), noise, model.network.spec)

    def update(
        self,
        state: AgentState,
        carry: None,
        batch: Batch,
        extras: Any,
        streams: dict[str, Stream],
        steps: Array,
        key: Array,
    ) -> tuple[AgentState, dict[str, Array]]:
        (network, inputs), spec, (key, keep_key) = state.model, state.model.network.spec, jax.random.split(key)
        inputs, rate, steps = self._measured(inputs, batch), value_at(self.learning_rate, steps), steps + batch.size
        tries, kept, stored = state.guide.tries and state.guide.tries.add(batch, spec.actions), None, batch.size
        if self.replay_repeats:
            drawn = jax.random.uniform(keep_key, (batch.size,)) * tries.of(batch, spec.actions)
            kept = (drawn < self.replay_repeats).reshape(batch.rollout.reward.shape)
            stored = kept.sum()
        replay = state.replay.add(spec, batch, {name: stream.rewards for name, stream in streams.items()}, kept)
        if self.optimism:
            streams = streams | {OPTIMISM: Stream(jnp.zeros(()), jnp.ones((1, 1)), self.optimism_discount, True)}

        def descend(index: Array, learned: tuple[Any, ...]) -> tuple[Any, ...]:
            trained, (adam, target, updates), _ = learned
            slots = replay.sample(jax.random.bits(jax.random.fold_in(key, index), (2, self.batch_size), jnp.uint32))

            def bootstrap(obs: Obs) -> Array:
                hope = self._hope(tries, spec, obs)
                online, lagging = (self._hopeful(self._whole(n, network)(inputs, obs), hope) for n in (trained, target))
                if hope is None:
                    return value_of(lagging, online.sum(1).argmax(-1))
                # Each part follows its own best action, so that the task's values hold once optimism is left out.
                task = value_of(lagging[:, :-1], online[:, :-1].sum(1).argmax(-1))
                # Unbounded, hope would pile up around loops, and take long to drain.
                ahead = value_of(lagging[:, -1:], online[:, -1].argmax(-1)).clip(0, self.optimism)
                return jnp.concatenate([task, ahead], 1)

            returns = replayed_returns(replay, spec, slots, streams, self.n_step, bootstrap)
            obs, choice = replay.obs(spec, slots), spec.actions.joint(take(replay.action, slots))

            def loss(trained: QNetwork, rows: Array) -> tuple[Array, dict[str, Any]]:
                values = value_of(self._whole(trained, network)(inputs, take(obs, rows)), choice[rows])
                is_step = replay.has(slots[rows], STEP)
                error = (jnp.square(values - returns[rows]).sum(-1) * is_step).mean()
                value = (values.sum(-1) * is_step).sum() / jnp.maximum(is_step.sum(), 1)
                shortfall = ((returns[rows] - values) * is_step[:, None]).mean(0)
                return error, {"q_loss": error, "q_value": value, "shortfall": list(shortfall)}

            grads, metrics = mean_gradient(loss, trained, jnp.arange(self.batch_size), chunk_rows(obs))
            trained, adam = self._descend(trained, adam, grads, rate)
            shortfall: Any = metrics.pop("shortfall")
            if self.offset_rate:
                trained = trained.shifted([self.offset_rate * error for error in shortfall])
            # The first update copies the network, which may have come from another run since `init`.
            target: Any = optax.incremental_update(trained, target, jnp.where(updates > 0, self.target_rate, 1))
            return trained, Learning(adam, target, jnp.minimum(updates + 1, 2**30)), metrics

        due = jnp.ceil(stored / self.update_every).astype(int).clip(1) * (steps >= self.learning_starts)
        start = self._trained(network), state.optimizer, dict.fromkeys(("q_loss", "q_value"), jnp.zeros(()))
        trained, learning, metrics = lax.fori_loop(0, due, descend, start)
        guide = Guide(value_at(self.epsilon, steps), tries)
        return AgentState(QModel(self._whole(trained, network), inputs), learning, guide, replay), metrics

    def _scaling(self) -> optax.GradientTransformation:
        return optax.scale_by_adam(eps=self.adam_epsilon)

    def _hope(self, tries: Tries | None, spec: Spec, obs: Obs) -> Array | None:
        return self.optimism * tries.doubt(obs, spec.actions) if tries and self.optimism else None

    def _hopeful(self, values: Array, hope: Array | None) -> Array:
        return values if hope is None else jnp.concatenate([values[:, :-1], values[:, -1:] + hope[:, None]], 1)

    def _check(self, spec: Spec, plan: Plan) -> None:
        frames = spec.fields[0].frames
        if not spec.actions.discrete:
            raise UsageError("dqn needs discrete actions, and these are continuous. Use ppo or a2c.")
        if math.prod(spec.actions.choices.tolist()) > MAX_OPTIONS:
            raise UsageError(f"dqn takes up to {MAX_OPTIONS:,} joint actions, and these are more. Use ppo or a2c.")
        if self.replay_repeats and frames > 1:
            raise UsageError("agent.replay_repeats drops steps that a frame stack needs. Set it to 0.")
        if self.replay < (needed := plan.copies * (2 * self.rollout + self.n_step + frames + 2)):
            raise UsageError(
                f"DQN's replay is {self.replay:,}, too little for a rollout of {plan.copies} copies. "
                f"Raise it to {needed:,}, or lower env.copies or agent.rollout."
            )


def _choose(values: Array, epsilon: Any, noise: Array | None, spec: Spec) -> tuple[Array, Chosen]:
    options = values.shape[1]
    choice = best = values.argmax(-1)
    if noise is not None:  # one number decides both whether to act at random, and how
        choice = jnp.where(noise[:, 0] < epsilon, (noise[:, 0] / epsilon * options).astype(int), best)
    action = jnp.stack(jnp.unravel_index(choice, tuple(spec.actions.choices)), -1)
    return action, Chosen(jnp.log(epsilon / options + (1 - epsilon) * (choice == best)))
