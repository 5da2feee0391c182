"""The training step that both drivers share: pure functions from a rollout to a better agent."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from intrigue.agents.base import Agent, AgentState
from intrigue.bonuses.base import Bonus, NoBonus
from intrigue.bonuses.scoring import Scale, embed_rollout, score_rollout
from intrigue.core.chunks import where_rows
from intrigue.core.errors import UsageError
from intrigue.core.options import ever_positive, value_at
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch, Rollout
from intrigue.core.spec import Obs, Spec
from intrigue.nets.distributions import random_actions
from intrigue.runs.settings import RewardSettings

MODEL_PREFIX = "learner/agent/model/"
"""Where a checkpoint keeps what a policy needs."""


class LearnerState(NamedTuple):
    agent: AgentState
    carry: Any
    bonus: Any
    memory: Any
    scale: Scale


def stream_names(reward: RewardSettings, has_bonus: bool) -> list[str]:
    """A stream without weight gets no value head, so that it cannot shape the network in any way."""
    used = {"extrinsic": ever_positive(reward.extrinsic), "intrinsic": has_bonus and ever_positive(reward.intrinsic)}
    if not any(used.values()):
        raise UsageError("There is no reward to learn from. Raise reward.extrinsic, or use a bonus with some weight.")
    return [name for name, is_used in used.items() if is_used]


@dataclasses.dataclass(frozen=True)
class Learner:
    spec: Spec
    agent: Agent
    bonus: Bonus
    reward: RewardSettings
    copies: int

    @property
    def streams(self) -> list[str]:
        return stream_names(self.reward, not isinstance(self.bonus, NoBonus))

    def init(self, key: Array) -> LearnerState:
        agent_key, bonus_key = jax.random.split(key)
        bonus, memory = jax.tree.map(_strongly_typed, self.bonus.init(bonus_key, self.spec))
        memory = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self.copies, *leaf.shape)), memory)
        agent = self.agent.init(agent_key, self.spec, self.streams)
        return LearnerState(agent, self.agent.initial_carry(self.copies), bonus, memory, Scale.empty(self.copies))

    def act(
        self, model: Any, carry: Any, obs: Obs, first: Array, key: Array, warming_up: bool
    ) -> tuple[Any, Array, Any]:
        if warming_up:
            return carry, random_actions(key, self.spec.actions, self.copies), None
        return self.agent.act(model, carry, obs, first, key)

    def learn(
        self, state: LearnerState, rollout: Rollout, extras: Any, steps: Array, key: Array, warming_up: bool
    ) -> tuple[LearnerState, dict[str, Array]]:
        """Score a rollout that began after `steps` steps, then update the bonus and the agent."""
        if self.reward.time_limit_is_terminal:
            rollout = rollout._replace(terminated=rollout.terminated | rollout.truncated)
        batch = Batch.of(rollout)
        bonus = self.bonus.prepare(state.bonus, batch)
        if warming_up:
            return state._replace(bonus=bonus), {}
        bonus_key, agent_key = jax.random.split(key)
        embedded = embed_rollout(self.bonus, bonus, batch)
        bonus, memory, raw = score_rollout(self.bonus, bonus, state.memory, embedded)
        scale, intrinsic = state.scale.apply(raw, rollout.mask, self.reward.intrinsic_discount)
        bonus, bonus_metrics = self.bonus.update(bonus, embedded, bonus_key)
        streams = self._streams(rollout.reward, intrinsic, steps)
        agent, agent_metrics = self.agent.update(state.agent, state.carry, batch, extras, streams, steps, agent_key)
        count = jnp.maximum(rollout.mask.sum(), 1)
        metrics = {"raw_bonus": raw.sum() / count, "intrinsic_reward": intrinsic.sum() / count}
        if "intrinsic" in streams:
            metrics["intrinsic_weight"] = streams["intrinsic"].weight[-1, 0]
        # A bonus may keep infinity as a marker, so only NaN counts against it.
        is_sound = all_finite((agent, scale)) & all_finite((bonus, memory), lambda leaf: ~jnp.isnan(leaf))
        learned = LearnerState(agent, state.carry, bonus, memory, scale)
        if rollout.valid is not None and len(rollout.valid) == 1:  # only then can every step be a mere reset
            learned = where_rows(rollout.valid.any(), learned, state)
        return learned, {**bonus_metrics, **agent_metrics, **metrics, "finite": is_sound}

    def _streams(self, extrinsic: Array, intrinsic: Array, steps: Array) -> dict[str, Stream]:
        reward = self.reward
        steps = steps + self.copies * (1 + jnp.arange(len(extrinsic)))[:, None]
        streams = {
            "extrinsic": Stream(
                jnp.sign(extrinsic) if reward.clip else extrinsic,
                value_at(reward.extrinsic, steps),
                reward.extrinsic_discount,
                reward.extrinsic_episodic,
            ),
            "intrinsic": Stream(
                intrinsic, value_at(reward.intrinsic, steps), reward.intrinsic_discount, reward.intrinsic_episodic
            ),
        }
        return {name: streams[name] for name in self.streams}


def all_finite(tree: Any, is_finite: Callable[[Array], Array] = jnp.isfinite) -> Array:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return jnp.array([is_finite(leaf).all() for leaf in floats], bool).all()


def _strongly_typed(leaf: Any) -> Array:
    """A Python number would change type after one step, or a resume, and the step would compile again."""
    leaf = jnp.asarray(leaf)
    return leaf.astype(leaf.dtype) if leaf.weak_type else leaf
