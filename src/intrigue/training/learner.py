"""The training step that both drivers share: pure functions from a rollout to a better agent."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from intrigue.agents.base import Agent, AgentState, Plan
from intrigue.agents.decoupled import Decoupled
from intrigue.bonuses.base import Bonus, NoBonus
from intrigue.bonuses.observer import Observer, Sight
from intrigue.bonuses.scoring import Scale, embed_rollout, rescore, score_rollout
from intrigue.core.chunks import where_rows
from intrigue.core.devices import repeat, split
from intrigue.core.options import ever_positive, value_at
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch, Outcome, Rollout
from intrigue.core.spec import Obs, Spec
from intrigue.nets.distributions import random_actions
from intrigue.runs.settings import RewardSettings, Settings
from intrigue.training.seeds import rollout_key

MODEL_PREFIX = "learner/agent/model/"
"""Where a checkpoint keeps the agent's model."""


Runner = Callable[..., list[Any]]
"""Runs independent stages, each a tuple of a function, the state that it replaces, and its other arguments."""


def in_turn(*stages: tuple[Any, ...]) -> list[Any]:
    return [function(*arguments) for function, *arguments in stages]


class LearnerState(NamedTuple):
    agent: AgentState
    carry: Any
    bonus: Any
    memory: Any
    scale: Any
    sight: Sight

    def placed(self) -> "LearnerState":
        """What belongs to a copy goes to that copy's device, and the rest to all."""
        agent, bonus, scale = repeat((self.agent, self.bonus, self.scale))
        sight = Sight(repeat(self.sight.shared), split(self.sight.own))
        return LearnerState(agent, split(self.carry), bonus, split(self.memory), scale, sight)

    def is_finite(self) -> Array:
        return all_finite((self.agent[:3], self.scale)) & _free_of_nan((self.bonus, self.memory))


@dataclasses.dataclass(frozen=True)
class Learner:
    spec: Spec
    agent: Agent
    bonus: Bonus
    reward: RewardSettings
    copies: int

    @staticmethod
    def of(settings: Settings, spec: Spec, bonus: Bonus) -> "Learner":
        return Learner(spec, settings.trained, bonus, settings.reward, settings.env.copies or 1)

    @functools.cached_property
    def observer(self) -> Observer:
        return Observer.of(self.bonus, self.spec)

    @functools.cached_property
    def agent_spec(self) -> Spec:
        if not self.observer.shown:
            return self.spec
        return self.observer.agent_spec(jax.eval_shape(lambda: self.bonus.init(jax.random.key(0), self.spec)[0]))

    @property
    def policy_observer(self) -> Observer:
        """An exploiter sees no views."""
        return Observer(self.spec) if isinstance(self.agent, Decoupled) else self.observer

    def policy_part(self, state: LearnerState) -> LearnerState:
        """The state without all that an `Actor` does not need."""
        sight = Sight(state.sight.shared if self.policy_observer.shown else (), ())
        return LearnerState(AgentState(state.agent.model, None), None, None, None, None, sight)

    @property
    def streams(self) -> list[str]:
        """A stream without weight gets no value head, so that it cannot shape the network in any way."""
        weights = {"extrinsic": self.reward.extrinsic, "intrinsic": self.reward.intrinsic}
        if isinstance(self.bonus, NoBonus):
            del weights["intrinsic"]
        return [name for name, weight in weights.items() if ever_positive(weight)]

    @property
    def noise_shape(self) -> tuple[int, int, int]:
        return self.agent.rollout, self.copies, self.spec.actions.size

    @property
    def batch(self) -> int:
        return self.copies * self.agent.rollout

    @property
    def is_brief(self) -> bool:
        """Whether updates are small and frequent, as A2C's are."""
        return self.batch <= 512

    def init(self, key: Array) -> LearnerState:
        agent_key, bonus_key = jax.random.split(key)
        bonus, memory = jax.tree.map(_strongly_typed, self.bonus.init(bonus_key, self.spec))
        memory = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self.copies, *leaf.shape)), memory)
        agent = self.agent.init(agent_key, self.agent_spec, Plan(tuple(self.streams), self.copies))
        sight = Sight(self.observer.share(bonus), self.observer.blank(self.copies))
        carry = self.agent.initial_carry(self.copies)
        return LearnerState(agent, carry, bonus, memory, Scale.empty(self.copies), sight)

    def shapes(self) -> LearnerState:
        return jax.eval_shape(lambda: self.init(jax.random.key(0)))

    def act(
        self, acting: tuple[Any, Any], carry: Any, obs: Obs, first: Array, noise: Array, warming_up: bool
    ) -> tuple[Any, Array, Any]:
        """`acting` is the agent's model and guide."""
        if warming_up:
            return carry, random_actions(noise, self.spec.actions), None
        return split(self.agent.explore(*acting, carry, split(obs), first, noise))

    def observe(self, sight: Sight, outcome: Outcome) -> tuple[Sight, Obs, Obs]:
        """SOFE's views of what a step led to, and of what to act on next."""
        return self.observer.step(sight, outcome.arrival, outcome.obs, outcome.first, outcome.valid)

    def learn(
        self,
        state: LearnerState,
        rollout: Rollout,
        extras: Any,
        steps: Any,
        seed: Any,
        warming_up: bool,
        run: Runner = in_turn,
    ) -> tuple[LearnerState, dict[str, Any]]:
        """Score a rollout that began after `steps` steps, then update the agent and the bonus.

        All arithmetic is in the stages given to `run`. The metric "finite" holds a flag from each.
        """
        if warming_up:
            return state._replace(bonus=run((self._warm_up, state.bonus, rollout))[0]), {}
        [((bonus, memory, scale), features, intrinsic, scoring)] = run(
            (self._score, (state.bonus, state.memory, state.scale), rollout)
        )
        reads_bonus = self.agent.rescores and "intrinsic" in self.streams and self._is_rescorable(memory)
        current = (bonus, memory, scale) if reads_bonus else None
        stages = (
            (self._update_agent, state.agent, state.carry, rollout, extras, intrinsic, current, steps, seed),
            (self._update_bonus, (bonus, state.sight.shared), rollout._replace(features=features), seed),
        )
        results = [run(stage)[0] for stage in stages] if reads_bonus else run(*stages)
        (agent, acting), ((bonus, shared), learning) = results
        finite = [metrics["finite"] for metrics in (scoring, acting, learning)]
        state = LearnerState(agent, state.carry, bonus, memory, scale, Sight(shared, state.sight.own))
        return state, learning | acting | scoring | {"finite": finite}

    def _is_rescorable(self, memory: Any) -> bool:
        """Under SOFE a stored reward stays right for the view stored with it."""
        return not (jax.tree.leaves(memory) or self.observer.shown)

    def _warm_up(self, bonus: Any, rollout: Rollout) -> Any:
        return repeat(self.bonus.prepare(bonus, self._batch(rollout)))

    def _score(self, state: tuple[Any, Any, Scale], rollout: Rollout) -> tuple[Any, Any, Array, dict[str, Array]]:
        (bonus, memory, scale), batch = state, self._batch(rollout)
        bonus = self.bonus.prepare(bonus, batch)
        batch = embed_rollout(self.bonus, bonus, batch)
        bonus, memory, raw = score_rollout(self.bonus, bonus, memory, batch)
        scale, intrinsic = scale.apply(raw, rollout.mask, self.reward.intrinsic_discount)
        count = jnp.maximum(rollout.mask.sum(), 1)
        metrics = {"raw_bonus": raw.sum() / count, "intrinsic_reward": intrinsic.sum() / count}
        metrics["finite"] = all_finite(scale) & _free_of_nan(memory)
        return (repeat(bonus), split(memory), repeat(scale)), *repeat((batch.rollout.features, intrinsic, metrics))

    def _update_agent(
        self,
        agent: AgentState,
        carry: Any,
        rollout: Rollout,
        extras: Any,
        intrinsic: Array,
        current: tuple[Any, Any, Scale] | None,
        steps: Array,
        seed: Array,
    ) -> tuple[AgentState, dict[str, Array]]:
        streams, key = self._streams(rollout.reward, intrinsic, steps), rollout_key(seed, "agent")
        if current is not None:
            streams["intrinsic"] = streams["intrinsic"]._replace(
                rescore=lambda transitions: rescore(self.bonus, *current[:2], transitions) / current[2].unit
            )
        updated, metrics = self.agent.update(agent, carry, self._batch(rollout, True), extras, streams, steps, key)
        if "intrinsic" in streams:
            metrics["intrinsic_weight"] = streams["intrinsic"].weight[-1, 0]
        learned = _unless_idle(rollout, updated[:3], agent[:3])
        return repeat(AgentState(*learned)._replace(replay=updated.replay)), {**metrics, "finite": all_finite(learned)}

    def _update_bonus(self, state: tuple[Any, Any], rollout: Rollout, seed: Array) -> tuple[Any, dict[str, Array]]:
        updated, metrics = self.bonus.update(state[0], self._batch(rollout), rollout_key(seed, "bonus"))
        bonus = _unless_idle(rollout, updated, state[0])
        return repeat((bonus, self.observer.share(bonus, state[1]))), {**metrics, "finite": _free_of_nan(updated)}

    def _batch(self, rollout: Rollout, has_views: bool = False) -> Batch:
        if self.reward.time_limit_is_terminal:
            rollout = rollout._replace(terminated=rollout.terminated | rollout.truncated)
        return Batch.of(rollout if has_views else rollout.without_views())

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


def all_finite(tree: Any) -> Array:
    return _no_nan_sum(tree, lambda leaf: leaf - leaf)


def _free_of_nan(tree: Any) -> Array:
    """The test for a bonus, which may keep infinity as a marker."""
    return _no_nan_sum(tree, jnp.abs)


def _no_nan_sum(tree: Any, convert: Callable[[Array], Array]) -> Array:
    """On a CPU, adding numbers up is several times faster than reducing flags."""
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return ~jnp.isnan(sum((convert(leaf).sum() for leaf in floats), jnp.zeros(())))


def _unless_idle(rollout: Rollout, new: Any, old: Any) -> Any:
    """Only a rollout of one step can consist of nothing but resets."""
    if rollout.valid is None or len(rollout.valid) > 1:
        return new
    return where_rows(rollout.valid.any(), new, old)


def _strongly_typed(leaf: Any) -> Array:
    """A Python number would change type after one step, or a resume, and the step would compile again."""
    leaf = jnp.asarray(leaf)
    return leaf.astype(leaf.dtype) if leaf.weak_type else leaf
