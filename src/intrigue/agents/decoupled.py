"""Decoupled training: one agent explores, and another learns the task from what it saw."""

import dataclasses
from typing import Any, ClassVar

import jax
from jax import Array

from intrigue.agents.base import Agent, AgentState, Plan
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch
from intrigue.core.spec import Obs, Spec, without_views
from intrigue.nets.features import Embedding


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoupled(Agent):
    """DeRL (Schäfer et al., 2022). The explorer takes every action, and learns from every stream.

    The exploiter is the run's policy. It learns from the same steps, with the task's reward alone and none of SOFE's
    views. Apart from the model, each part of the state is a pair: the exploiter's, then the explorer's.
    """

    explorer: Agent
    learner: Agent

    explores_apart: ClassVar = True

    @property
    def rescores(self) -> bool:
        return self.explorer.rescores

    def init(self, key: Array, spec: Spec, plan: Plan) -> AgentState:
        own = self.learner.init(
            jax.random.fold_in(key, 1), Spec(spec.fields, spec.actions), plan._replace(streams=("extrinsic",))
        )
        return _joined(own, self.explorer.init(key, spec, plan))

    def embedding(self, model: Any) -> Embedding | None:
        return self.learner.embedding(model)

    def initial_carry(self, copies: int) -> Any:
        return self.learner.initial_carry(copies), self.explorer.initial_carry(copies)

    def act(self, model: Any, carry: Any, obs: Obs, first: Array, noise: Array | None) -> tuple[Any, Array, Any]:
        own, action, extras = self.learner.act(model, carry[0], without_views(obs), first, noise)
        return (own, carry[1]), action, extras

    def explore(
        self, model: Any, guide: Any, carry: Any, obs: Obs, first: Array, noise: Array | None
    ) -> tuple[Any, Array, Any]:
        their_model, their_guide = guide[1]
        theirs, action, played = self.explorer.explore(their_model, their_guide, carry[1], obs, first, noise)
        own, watched = self.learner.watch(model, carry[0], without_views(obs), first, played.log_prob)
        return (own, theirs), action, (watched, played)

    def update(
        self,
        state: AgentState,
        carry: Any,
        batch: Batch,
        extras: Any,
        streams: dict[str, Stream],
        steps: Array,
        key: Array,
    ) -> tuple[AgentState, dict[str, Array]]:
        own = AgentState(state.model, state.optimizer[0], state.guide[0], state.replay[0])
        theirs = AgentState(state.guide[1][0], state.optimizer[1], state.guide[1][1], state.replay[1])
        theirs, metrics = self.explorer.update(theirs, carry[1], batch, extras[1], streams, steps, key)
        plain = batch._replace(rollout=batch.rollout.without_views())
        task, key = {"extrinsic": streams["extrinsic"]}, jax.random.fold_in(key, 1)
        own, learned = self.learner.update(own, carry[0], plain, extras[0], task, steps, key)
        return _joined(own, theirs), metrics | {f"exploiter/{name}": value for name, value in learned.items()}


def _joined(own: AgentState, theirs: AgentState) -> AgentState:
    guide = own.guide, (theirs.model, theirs.guide)
    return AgentState(own.model, (own.optimizer, theirs.optimizer), guide, (own.replay, theirs.replay))
