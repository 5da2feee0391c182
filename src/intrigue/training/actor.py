"""A trained model, acting from Python."""

from typing import Any

import jax
import numpy as np
from jax import Array

from intrigue.agents.base import Agent
from intrigue.core.spec import Actions, Obs


class Actor:
    """Keeps the agent's carry and random stream between calls. It compiles once for each batch size."""

    def __init__(self, agent: Agent, actions: Actions, greedy: bool) -> None:
        def act(leaves: list[Array], carry: Any, obs: Obs, first: Array, noise: Array | None) -> tuple[Any, Array]:
            return agent.act(jax.tree.unflatten(self._structure, leaves), carry, obs, first, noise)[:2]

        self._agent, self._actions, self._greedy, self._act = agent, actions, greedy, jax.jit(act)

    def load(self, model: Any, seed: int) -> None:
        self._leaves, self._structure = jax.tree.flatten(model)
        self._random, self._copies = np.random.default_rng(seed), 0

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray:
        if len(first) != self._copies:
            self._copies, self._carry = len(first), self._agent.initial_carry(len(first))
        noise = None if self._greedy else self._random.random((len(first), self._actions.size), np.float32)
        self._carry, action = self._act(self._leaves, self._carry, obs, first, noise)
        return np.asarray(action)
