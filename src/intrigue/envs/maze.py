"""A grid maze, drawn as text."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from intrigue.core.options import Count, checked
from intrigue.core.spec import Reading
from intrigue.envs.compiled import Environment
from intrigue.envs.maze_layout import Layout, parse_layout

MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)
"""Up, right, down and left, as changes of row and column."""
MIN_HORIZON = 100
_BITS = 32


class Walker(NamedTuple):
    cell: Array
    """row × width + column"""
    elapsed: Array
    visited: Array
    """One bit for each cell, so that a step carries a few words and no grid."""
    visited_count: Array


class Maze(Environment):
    """A maze from text: # is a wall, . or a space is free, S is the start and each G is a goal.

    The actions are up, right, down and left, and the observation is one-hot. A goal pays 1 and ends the episode,
    unless `goal` is false. The default `horizon` is two steps for each reachable cell, enough to tour any maze.
    """

    read_as: ClassVar[dict[str, Reading]] = {"obs": "one_hot"}

    def __init__(self, layout: str | Layout, horizon: int | None = None, goal: bool = True) -> None:
        self.layout = layout if isinstance(layout, Layout) else parse_layout(checked("layout", layout, str))
        self.shape = self.layout.walls.shape
        self.reachable_count = int(self.layout.reachable.sum())
        self.horizon = checked("horizon", horizon, Count | None) or max(2 * self.reachable_count, MIN_HORIZON)
        self.goal = checked("goal", goal, bool)
        self.next_cell = _next_cells(self.layout.walls)
        self.observation_space = spaces.Box(0, 1, self.shape, np.float32)
        self.action_space = spaces.Discrete(len(MOVES))

    def reset(self, key: Array) -> tuple[Walker, Array]:
        cell = jnp.asarray(np.ravel_multi_index(self.layout.start, self.shape), int)
        return Walker(cell, jnp.zeros((), int), self._bit(cell), jnp.ones((), int)), self._observe(cell)

    def step(self, key: Array, state: Walker, action: Array) -> tuple[Any, ...]:
        cell = jnp.asarray(self.next_cell)[state.cell, action]
        visited = state.visited | self._bit(cell)
        walker = Walker(cell, state.elapsed + 1, visited, state.visited_count + (visited != state.visited).any())
        success = jnp.asarray(self.layout.goals.ravel() & self.goal)[cell]
        info = {"coverage": walker.visited_count / self.reachable_count, "is_success": success}
        truncated = (walker.elapsed >= self.horizon) & ~success
        return walker, self._observe(cell), success.astype(float), success, truncated, info

    def cell_of(self, state: Walker) -> tuple[Array, Array]:
        return state.cell % self.shape[1], state.cell // self.shape[1]

    def render(self, state: Walker) -> np.ndarray:
        cells = np.arange(self.layout.walls.size).reshape(self.shape)
        picture = np.full((*self.shape, 3), 20, np.uint8)
        picture[(np.asarray(state.visited)[cells // _BITS] >> cells % _BITS) & 1 == 1] = 40, 120, 220
        picture[self.layout.walls] = 110
        picture[self.layout.goals & self.goal] = 250, 200, 40
        picture[cells == int(state.cell)] = 255
        return picture

    def _bit(self, cell: Array) -> Array:
        words = jnp.arange(-(-self.layout.walls.size // _BITS))
        return (words == cell // _BITS).astype(jnp.uint32) << (cell % _BITS).astype(jnp.uint32)

    def _observe(self, cell: Array) -> Array:
        return (jnp.arange(self.layout.walls.size) == cell).astype(jnp.float32).reshape(self.shape)


def _next_cells(walls: np.ndarray) -> np.ndarray:
    """Where each action leads from each cell, shaped [cells, actions]."""
    cells = np.arange(walls.size, dtype=np.int32).reshape(walls.shape)
    free = np.pad(np.where(walls, -1, cells), 1, constant_values=-1)
    neighbours = np.stack([np.roll(free, (-down, -right), (0, 1))[1:-1, 1:-1] for down, right in MOVES], -1)
    return np.where(neighbours < 0, cells[..., None], neighbours).reshape(walls.size, -1)
