"""A trained model, acting from Python."""

from typing import Any

import jax
import numpy as np
from jax import Array

from intrigue.agents.base import Agent
from intrigue.core.spec import Obs
from intrigue.training.seeds import key_of


class Actor:
    """Keeps the agent's carry and random stream between calls. It compiles once for each batch size."""

    def __init__(self, agent: Agent, greedy: bool) -> None:
        def act(leaves: list[Array], carry: Any, obs: Obs, first: Array, counter: Array) -> tuple[Any, Array]:
            key = None if greedy else key_of(counter)
            return agent.act(jax.tree.unflatten(self._structure, leaves), carry, obs, first, key)[:2]

        self._agent, self._act = agent, jax.jit(act)

    def load(self, model: Any, seed: int) -> None:
        self._leaves, self._structure = jax.tree.flatten(model)
        self._seed, self._calls, self._copies = seed, 0, 0

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray:
        if len(first) != self._copies:
            self._copies, self._carry = len(first), self._agent.initial_carry(len(first))
        self._calls += 1
        counter = np.array([self._seed, self._calls % 2**32], np.uint32)
        self._carry, action = self._act(self._leaves, self._carry, obs, first, counter)
        return np.asarray(action)
