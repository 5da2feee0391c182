"""DeepSea, the standard test of deep exploration."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from intrigue.core.errors import UsageError
from intrigue.core.spec import Reading
from intrigue.envs.compiled import Environment

MAX_SIZE = 256


class Diver(NamedTuple):
    row: Array
    column: Array


class DeepSea(Environment):
    """An N×N grid, descended one row a step from the top left corner (Osband et al., 2020).

    Moving right costs 0.01/N, and moving right in the last column also pays 1, so the best return is 0.99. Which
    action means right is drawn once for each cell. The observation is one-hot, and all zeros at the end.
    """

    read_as: ClassVar[dict[str, Reading]] = {"obs": "vector"}
    one_hot: ClassVar = ("obs",)

    def __init__(self, size: int, mapping_seed: int = 42) -> None:
        if not 1 <= size <= MAX_SIZE:
            raise UsageError(f"DeepSea cannot have the size {size}. Choose one from 1 to {MAX_SIZE}.")
        self.size = size
        self.right_action = np.random.RandomState(mapping_seed).binomial(1, 0.5, (size, size))
        self.observation_space = spaces.Box(0, 1, (size, size), np.float32)
        self.action_space = spaces.Discrete(2)

    def reset(self, key: Array) -> tuple[Diver, Array]:
        diver = Diver(jnp.zeros((), int), jnp.zeros((), int))
        return diver, self._observe(diver)

    def step(self, key: Array, state: Diver, action: Array) -> tuple[Any, ...]:
        right = action == jnp.asarray(self.right_action)[state.row, state.column]
        reward = right * ((state.column == self.size - 1) - 0.01 / self.size)
        diver = Diver(state.row + 1, jnp.clip(state.column + jnp.where(right, 1, -1), 0, self.size - 1))
        return diver, self._observe(diver), reward, diver.row == self.size, False

    def cell_of(self, state: Diver) -> tuple[Array, Array]:
        return state.column, state.row

    def render(self, state: Diver) -> np.ndarray:
        depth = np.linspace(1, 0.2, self.size)[:, None, None]
        picture = np.broadcast_to(depth * (40, 120, 220), (self.size, self.size, 3)).astype(np.uint8)
        picture[-1, -1] = 250, 200, 40
        picture[int(state.row), int(state.column)] = 255
        return picture

    def _observe(self, diver: Diver) -> Array:
        cells = jnp.arange(self.size)
        return ((cells[:, None] == diver.row) & (cells == diver.column)).astype(jnp.float32)
