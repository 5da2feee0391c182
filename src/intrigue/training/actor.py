"""A trained model, acting from Python."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from intrigue.agents.base import Agent
from intrigue.bonuses.observer import Observer, Sight
from intrigue.core.spec import Obs
from intrigue.training.learner import Learner, LearnerState


class Actor:
    """Keeps the agent's carry, SOFE's statistics and a random stream between calls.

    It compiles once for each batch size.
    """

    def __init__(self, learner: Learner, greedy: bool) -> None:
        self._learner, self._greedy = learner, greedy
        self._agent, self._observer = learner.agent, learner.policy_observer

    def load(self, state: LearnerState, seed: int) -> None:
        state = self._learner.policy_part(state)
        self._leaves, structure = jax.tree.flatten((state.agent.model, state.sight.shared))
        self._act = _acting(self._agent, self._observer, structure)
        self._random, self._copies = np.random.default_rng(seed), 0

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray:
        if len(first) != self._copies:
            self._copies = len(first)
            self._carry = self._agent.initial_carry(len(first)), self._observer.blank(len(first))
        shape = len(first), self._observer.spec.actions.size
        noise = None if self._greedy else self._random.random(shape, np.float32)
        self._carry, action = self._act(self._leaves, self._carry, obs, first, noise)
        return np.asarray(action)


@functools.lru_cache(maxsize=8)
def _acting(agent: Agent, observer: Observer, structure: Any) -> Callable:
    def act(leaves: list[Array], carried: Any, obs: Obs, first: Array, noise: Array | None) -> tuple[Any, Array]:
        (model, shared), (carry, own) = jax.tree.unflatten(structure, leaves), carried
        sight, views = observer.follow(Sight(shared, own), obs, first)
        carry, action, _ = agent.act(model, carry, obs | views, first, noise)
        return (carry, sight.own), action

    return jax.jit(act)
