"""The control for learning without a task reward."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from intrigue.agents.base import Agent, AgentState, Plan
from intrigue.core.spec import Actions, Obs, Spec
from intrigue.nets.distributions import random_actions


class Dice(eqx.Module):
    actions: Actions = eqx.field(static=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Random(Agent):
    """Takes uniformly random actions, and learns nothing. Its greedy action is the middle one."""

    def init(self, key: Array, spec: Spec, plan: Plan) -> AgentState:
        return AgentState(Dice(spec.actions), None)

    def initial_carry(self, copies: int) -> None:
        return None

    def act(self, model: Dice, carry: None, obs: Obs, first: Array, noise: Array | None) -> tuple[None, Array, None]:
        noise = jnp.full((len(first), model.actions.size), 0.5) if noise is None else noise
        return None, random_actions(noise, model.actions), None

    def update(self, state: AgentState, *experience: Any, **named: Any) -> tuple[AgentState, dict[str, Array]]:
        return state, {}
