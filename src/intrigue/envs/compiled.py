"""Environments written in JAX: the protocol, and many copies of one with automatic resets."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space
from jax import Array

from intrigue.core.chunks import fill_rows, take
from intrigue.core.devices import split
from intrigue.core.planes import plane_of
from intrigue.core.rollout import Outcome
from intrigue.core.spec import Obs, Reading, Spec
from intrigue.envs.host import HostEnv, check_finite
from intrigue.envs.noisy_tv import TV
from intrigue.envs.positions import with_position
from intrigue.envs.stacking import stack_outcome, start_stack


class Environment(abc.ABC):
    """One instance, as pure functions, with Gymnasium spaces and no automatic reset."""

    observation_space: Space
    action_space: Space
    read_as: ClassVar[dict[str, Reading]] = {}
    """How to read observations whose space alone would mislead; see the setting `env.read_as`."""
    one_hot: ClassVar[tuple[str, ...]] = ()
    """The observations that `env.compact` may read as `one_hot` instead."""

    @abc.abstractmethod
    def reset(self, key: Array) -> tuple[Any, Any]:
        """The state and observation of a new episode."""

    @abc.abstractmethod
    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, ...]:
        """`state, obs, reward, terminated, truncated`, and optionally a dictionary of numbers to log."""

    def cell_of(self, state: Any) -> tuple[Any, Any] | None:
        """In a grid, the agent's column and row, for coverage maps."""
        return None

    def render(self, state: Any) -> np.ndarray | None:
        """An RGB picture of the state, for videos."""
        return None


class VectorState(NamedTuple):
    states: Any
    obs: Obs
    elapsed: Array


@dataclasses.dataclass(frozen=True)
class Vectorized:
    env: Environment
    spec: Spec
    copies: int
    max_steps: int | None
    info_keys: tuple[str, ...]
    tv: TV | None = None

    def reset(self, key: Array) -> VectorState:
        states, obs = jax.vmap(self._reset_one)(jax.random.split(key, self.copies))
        return split(VectorState(states, start_stack(obs, self.spec.fields[0].frames), jnp.zeros(self.copies, int)))

    def step(self, key: Array, state: VectorState, actions: Array) -> tuple[VectorState, Outcome]:
        step_keys, reset_keys = jax.random.split(key, (2, self.copies))
        states, arrival, reward, terminated, truncated, info, position = jax.vmap(self._step_one)(
            step_keys, state.states, actions
        )
        states = jax.tree.map(lambda new, old: new.astype(old.dtype), states, state.states)
        if self.max_steps:
            truncated |= state.elapsed + 1 >= self.max_steps
        first = terminated | truncated
        # Under vmap a conditional runs both sides, so only the copies that ended are gathered and reset.
        states, obs = fill_rows(
            (states, arrival), first, lambda rows: jax.vmap(self._reset_one)(reset_keys[rows]), -(-self.copies // 16)
        )
        outcome = Outcome(obs, arrival, reward, terminated, truncated, first, info, position=position)
        outcome = with_position(outcome, plane_of(self.spec.fields))
        if self.tv:
            noise = jax.random.uniform(jax.random.fold_in(reset_keys[0], 1), (self.copies, *self.tv.noise_shape))
            outcome = self.tv.show(outcome, actions, noise)
        outcome = stack_outcome(state.obs, outcome, self.spec.fields[0].frames)
        return split(VectorState(states, outcome.obs, jnp.where(first, 0, state.elapsed + 1))), outcome

    @functools.cached_property
    def programs(self) -> tuple[Callable, Callable]:
        """`reset` and `step` for calls from Python. That step also returns the next key."""

        def step(key: Array, state: VectorState, actions: Array) -> tuple[Array, VectorState, Outcome]:
            key, step_key = jax.random.split(key)
            return key, *self.step(step_key, state, actions)

        return jax.jit(lambda key: self.reset(key)), jax.jit(step)

    def _reset_one(self, key: Array) -> tuple[Any, Obs]:
        state, obs = self.env.reset(key)
        # A reset may write 0 where a step makes a float; the state must have one type throughout.
        action = jnp.zeros(self.spec.actions.size, int if self.spec.actions.discrete else float)
        stepped = jax.eval_shape(self._step_one, key, state, action)[0]
        return jax.tree.map(_widen, state, stepped), self._read(obs)

    def _step_one(self, key: Array, state: Any, action: Array) -> tuple[Any, ...]:
        state, obs, reward, terminated, truncated, *rest = self.env.step(
            key, state, self.spec.actions.decode(action)[0]
        )
        info = {name: _scalar((rest[0] if rest else {}).get(name, jnp.nan), float) for name in self.info_keys}
        ends = _scalar(terminated, bool), _scalar(truncated, bool)
        position = None if (cell := self.env.cell_of(state)) is None else jnp.asarray(cell, int)
        return state, self._read(obs), _scalar(reward, float), *ends, info, position

    def _read(self, obs: Any) -> Obs:
        return {
            field.name: jnp.asarray(field.pick(obs), field.dtype).reshape(field.shape) for field in self.spec.fields
        }


def _scalar(value: Any, dtype: type) -> Array:
    return jnp.asarray(value, dtype).reshape(())


def _widen(leaf: Any, stepped: Any) -> Array:
    leaf = jnp.asarray(leaf)
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    return jnp.broadcast_to(leaf, stepped.shape).astype(jnp.result_type(leaf.dtype, stepped.dtype))


class OnHost(HostEnv):
    """A compiled environment stepped from Python, for evaluation."""

    def __init__(self, vectorized: Vectorized) -> None:
        self.copies, self._env = vectorized.copies, vectorized.env
        self._reset, self._step = vectorized.programs

    def reset(self, seed: int) -> Obs:
        self._key, reset_key = jax.random.split(jax.random.key(seed))
        self._state = self._reset(reset_key)
        return jax.device_get(self._state.obs)

    def step(self, actions: np.ndarray) -> Outcome:
        self._key, self._state, outcome = self._step(self._key, self._state, actions)
        outcome = jax.tree.map(np.asarray, outcome)
        check_finite("reward", outcome.reward)
        for name, values in outcome.arrival.items():
            check_finite(f"observation {name!r}", values)
        return outcome

    def render(self) -> np.ndarray | None:
        return self._env.render(take(self._state.states, 0))
