"""Deep Q-learning."""

import dataclasses
import math
from typing import Annotated, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import optax
from jax import Array, lax

from intrigue.agents.base import AgentState, Plan
from intrigue.agents.neural import Neural, embedding_of, read
from intrigue.agents.optimism import Tries
from intrigue.agents.replay import FIRST, STEP, TERMINATED, TRUNCATED, Replay
from intrigue.core.chunks import chunk_rows, fill_rows, mean_gradient, take
from intrigue.core.errors import UsageError
from intrigue.core.options import Count, Fraction, NonNegative, Positive, Schedule, Steps, value_at
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch
from intrigue.core.spec import Obs, Spec
from intrigue.nets.encoder import Encoder
from intrigue.nets.features import Embedding, Features
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import Dense

MAX_OPTIONS = 4096


class QNetwork(eqx.Module):
    stem: Features | None
    encoder: Encoder
    heads: dict[str, Dense]
    spec: Spec = eqx.field(static=True)

    def __call__(self, inputs: Inputs, obs: Obs) -> Array:
        """Values as [batch, streams by name, actions]."""
        merged = jax.tree.map(
            lambda *parts: jnp.concatenate(parts, -1), *(head for _, head in sorted(self.heads.items()))
        )
        values = merged(self.encoder(read(inputs, self.stem, obs)))
        return values.reshape(len(values), len(self.heads), -1)


class QModel(NamedTuple):
    network: QNetwork
    inputs: Inputs


class Guide(NamedTuple):
    epsilon: Array
    tries: Tries | None


class Chosen(NamedTuple):
    log_prob: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class DQN(Neural):
    """Double deep Q-learning with n-step returns (Mnih et al., 2015; van Hasselt et al., 2016).

    Each reward stream k has a head for its weighted return, and the agent acts on their sum Q:

        Q_k(s, a) ← Σ_{j<n} γ_k^j·w_k·r_{k,j} + γ_k^n·Q̄_k(s_n, argmax Q(s_n, ·))

    `optimism`/(n(s, a) + 1)² is added to Q when exploring and bootstrapping, never when evaluating (Rashid et al.,
    2020). A bonus without memory is scored anew when replayed. Others, and SOFE's views, are replayed as stored.
    """

    rollout: Count = 4
    learning_rate: Schedule = 5e-4
    max_gradient_norm: NonNegative = 10.0
    adam_epsilon: Positive = 1e-5
    replay: Count = 100_000
    batch_size: Count = 128
    update_every: Positive = 16
    learning_starts: Steps = 1000
    n_step: Annotated[int, msgspec.Meta(ge=1, le=256)] = 3
    target_rate: Fraction = 0.02
    epsilon: Schedule = ((0, 1.0), (50_000, 0.02))
    eval_epsilon: Fraction = 0.001
    optimism: NonNegative = 0.0
    optimism_slots: Count = 2**20
    rescore: bool = True

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        if spec.has_large_image:
            return {"hidden": (256,), "learning_rate": 2.5e-4, "batch_size": 64, "epsilon": ((0, 1), (500_000, 0.01))}
        return {}

    @property
    def rescores(self) -> bool:
        return self.rescore

    def init(self, key: Array, spec: Spec, plan: Plan) -> AgentState:
        options = self._options(spec)
        needed = plan.copies * (2 * self.rollout + self.n_step + spec.fields[0].frames + 2)
        if self.replay < needed:
            raise UsageError(
                f"agent.replay is {self.replay:,}, too little for a rollout of {plan.copies} copies. "
                f"Raise it to {needed:,}, or lower env.copies or agent.rollout."
            )
        encoder_key, cells_key, *head_keys = jax.random.split(key, 2 + len(plan.streams))
        inputs, stem, shapes = self._front(key, spec)
        encoder = self._encoder(encoder_key, shapes)
        heads = {
            name: Dense(key, encoder.size, options, 0.01) for name, key in zip(plan.streams, head_keys, strict=True)
        }
        network = QNetwork(stem, encoder, heads, spec)
        trained, tries = (
            self._trained(network),
            Tries.empty(cells_key, spec, self.optimism_slots) if self.optimism else None,
        )
        return AgentState(
            QModel(network, inputs),
            (self._optimizer().init(trained), trained),
            Guide(value_at(self.epsilon, jnp.zeros(())), tries),
            Replay.empty(spec, self.replay, plan.copies, list(plan.streams)),
        )

    def embedding(self, model: QModel) -> Embedding | None:
        return embedding_of(model.inputs, model.network.stem, model.network.encoder)

    def with_embedding(self, model: QModel, embedding: Embedding) -> QModel:
        return QModel(dataclasses.replace(model.network, stem=embedding.features), embedding.inputs)

    def initial_carry(self, copies: int) -> None:
        return None

    def act(
        self, model: QModel, carry: None, obs: Obs, first: Array, noise: Array | None
    ) -> tuple[None, Array, Chosen]:
        return self.explore(model, Guide(jnp.asarray(self.eval_epsilon), None), carry, obs, first, noise)

    def explore(
        self, model: QModel, guide: Guide, carry: None, obs: Obs, first: Array, noise: Array | None
    ) -> tuple[None, Array, Chosen]:
        values, epsilon = model.network(model.inputs, obs).sum(1), jnp.minimum(guide.epsilon, 1)
        options = values.shape[1]
        choice = best = (values + self._hope(guide.tries, obs, options)).argmax(-1)
        if noise is not None:
            choice = jnp.where(noise[:, 0] < epsilon, (noise[:, 0] / epsilon * options).astype(int), best)
        action = jnp.stack(jnp.unravel_index(choice, tuple(model.network.spec.actions.choices)), -1)
        return None, action, Chosen(jnp.log(epsilon / options + (1 - epsilon) * (choice == best)))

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
        (network, inputs), spec = state.model, state.model.network.spec
        replay = state.replay.add(spec, batch, {name: stream.rewards for name, stream in streams.items()})
        inputs, rate, steps = self._measured(inputs, batch), value_at(self.learning_rate, steps), steps + batch.size
        tries = state.guide.tries and state.guide.tries.add(batch, spec.actions.choices)
        updates = max(round(batch.size / self.update_every), 1)
        slots = replay.sample(jax.random.bits(key, (2, updates, self.batch_size), jnp.uint32))

        def descend(index: Array, learned: tuple[Any, ...]) -> tuple[Any, ...]:
            trained, (optimizer, lagging), _ = learned
            obs, online, target = replay.obs(spec, slots[index]), *(self._whole(n, network) for n in (trained, lagging))
            targets = self._targets(replay, slots[index], streams, QModel(online, inputs), target, tries)
            action, is_step = take(replay.action, slots[index]), replay.has(slots[index], STEP)
            choice = jnp.ravel_multi_index(tuple(action.T), tuple(spec.actions.choices), mode="clip")

            def loss(trained: QNetwork, rows: Array) -> tuple[Array, dict[str, Array]]:
                values = self._whole(trained, network)(inputs, take(obs, rows))
                values = _of(values, choice[rows]) * is_step[rows, None]
                error = optax.huber_loss(values, targets[rows] * is_step[rows, None]).sum(-1).mean()
                return error, {"q_loss": error, "q_value": values.sum(-1).mean()}

            grads, metrics = mean_gradient(loss, trained, jnp.arange(self.batch_size), chunk_rows(obs))
            trained, optimizer = self._descend(trained, optimizer, grads, rate)
            return trained, (optimizer, optax.incremental_update(trained, lagging, self.target_rate)), metrics

        # A borrowed policy or encoder arrives after `init`, so the target starts as a copy of what is there now.
        trained, (optimizer, lagging) = self._trained(network), state.optimizer
        lagging = lax.cond(state.replay.older.any(), lambda: lagging, lambda: trained)
        start = trained, (optimizer, lagging), dict.fromkeys(("q_loss", "q_value"), jnp.zeros(()))
        trained, optimizer, metrics = lax.fori_loop(0, updates * (steps >= self.learning_starts), descend, start)
        guide = Guide(value_at(self.epsilon, steps), tries)
        return AgentState(QModel(self._whole(trained, network), inputs), optimizer, guide, replay), metrics

    def _scaling(self) -> optax.GradientTransformation:
        return optax.scale_by_adam(eps=self.adam_epsilon)

    def _options(self, spec: Spec) -> int:
        if not spec.actions.discrete:
            raise UsageError("dqn needs discrete actions, and these are continuous. Use ppo or a2c.")
        if (options := math.prod(spec.actions.choices.tolist())) > MAX_OPTIONS:
            raise UsageError(f"dqn takes up to {MAX_OPTIONS:,} joint actions, and these are more. Use ppo or a2c.")
        return options

    def _hope(self, tries: Tries | None, obs: Obs, options: int) -> Array:
        return jnp.zeros(options) if tries is None else self.optimism * tries.doubt(obs, options)

    def _targets(
        self, replay: Replay, slots: Array, streams: dict[str, Stream], online: QModel, target: QNetwork, tries: Any
    ) -> Array:
        """[batch, streams]. A return stops short of `n_step` at an episode's end, and at the newest step."""
        spec, window = target.spec, replay.after(slots[:, None], jnp.arange(self.n_step))
        counted = jnp.cumprod(replay.has(window, STEP), 1)
        length = counted.sum(1)
        last, arrival = replay.after(slots, length - 1), replay.after(slots, length)

        def value(slots: Array) -> Array:
            obs = replay.obs(spec, slots)
            lagging = target(online.inputs, obs)
            hope = self._hope(tries, obs, lagging.shape[-1])
            best = (online.network(online.inputs, obs).sum(1) + hope).argmax(-1)
            is_last = jnp.arange(len(streams))[:, None] == len(streams) - 1  # the bonus's head, if there is one
            return _of(lagging + is_last * hope[..., None, :], best)

        values = onward = value(arrival)
        if not all(stream.episodic for stream in streams.values()):
            restart = replay.after(arrival, 1)
            is_newest = arrival % replay.ring == replay.newest[arrival // replay.ring]
            has_ended = replay.has(last, TERMINATED | TRUNCATED) & replay.has(restart, FIRST) & ~is_newest
            onward = fill_rows(values, has_ended, lambda rows: value(restart[rows]), 8)
        columns = []
        for column, (name, stream) in enumerate(sorted(streams.items())):
            if stream.rescore is None:
                rewards = take(replay.paid[name], window)
            else:
                rewards = stream.rescore(replay.transitions(spec, window.reshape(-1))).reshape(window.shape)
            paid = jnp.where(counted, rewards * stream.discount ** jnp.arange(self.n_step), 0).sum(1)
            later = values[:, column] * ~replay.has(last, TERMINATED) if stream.episodic else onward[:, column]
            columns.append(stream.weight[-1, 0] * paid + stream.discount**length * later)
        return jnp.stack(columns, -1)


def _of(values: Array, choice: Array) -> Array:
    """Each stream's value of the chosen action."""
    return jnp.where(choice[:, None, None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)
