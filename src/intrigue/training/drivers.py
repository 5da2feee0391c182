"""The two ways to feed the learner: one compiled scan for JAX environments, and a Python loop for the rest."""

import abc
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from intrigue.core.rollout import Rollout
from intrigue.core.spec import Obs
from intrigue.envs.compiled import Vectorized, VectorState
from intrigue.envs.host import HostEnv, not_finite
from intrigue.envs.source import Source
from intrigue.training.learner import Learner, LearnerState, all_finite
from intrigue.training.seeds import key_of


class Played(NamedTuple):
    """What the episode statistics need of a rollout, as [steps, copies]."""

    reward: Any
    ended: Any
    valid: Any
    info: dict[str, Any]


Iteration = tuple[LearnerState, Played, dict[str, Any]]


class Driver(abc.ABC):
    env_state: Any = None
    """The environments' state, where a checkpoint can hold it."""

    @abc.abstractmethod
    def restart(self, seed: int) -> None:
        """Start a new episode in every copy."""

    @abc.abstractmethod
    def compile(self, state: LearnerState, warming_up: bool) -> None:
        """Get ready for that kind of iteration. It follows a `restart`."""

    @abc.abstractmethod
    def iterate(self, state: LearnerState, steps: int, seed: int, warming_up: bool) -> Iteration:
        """Play one rollout and learn from it. `state` is used up."""

    def close(self) -> None:  # noqa: B027
        """Release the environments."""


def make_driver(learner: Learner, source: Source, info_keys: Sequence[str]) -> Driver:
    if source.compiled is not None:
        return CompiledDriver(learner, source.vectorized(source.copies, info_keys))
    return HostDriver(learner, source.open(source.copies, info_keys))


class CompiledDriver(Driver):
    def __init__(self, learner: Learner, env: Vectorized) -> None:
        self._learner, self._env = learner, env
        self._reset = jax.jit(lambda seed: env.reset(jax.random.key(seed)))
        self._programs: dict[bool, Any] = {}

    def restart(self, seed: int) -> None:
        self.env_state = self._reset(seed)

    def compile(self, state: LearnerState, warming_up: bool) -> None:
        program = jax.jit(self._play_and_learn, static_argnums=4, donate_argnums=(0, 1))
        self._programs[warming_up] = program.lower(state, self.env_state, np.float32(0), 0, warming_up).compile()

    def iterate(self, state: LearnerState, steps: int, seed: int, warming_up: bool) -> Iteration:
        state, self.env_state, *results = self._programs[warming_up](state, self.env_state, np.float32(steps), seed)
        played, metrics, finite = jax.device_get(results)
        for what, is_finite in finite.items():
            if not is_finite:
                raise not_finite(what)
        return state, played, metrics

    def _play_and_learn(
        self, state: LearnerState, env_state: VectorState, steps: Array, seed: Array, warming_up: bool
    ) -> tuple[Any, ...]:
        learner, length, copies = self._learner, self._learner.agent.rollout, self._learner.copies
        rows = (2 * length + 1) * copies

        def store(observations: Any, obs: Any, step: Any) -> Any:
            return jax.tree.map(
                lambda x, new: lax.dynamic_update_slice_in_dim(x, new, step * copies, 0), observations, obs
            )

        def advance(carried: tuple[Any, ...], step: tuple[Array, Array]) -> tuple[tuple[Any, ...], Any]:
            env_state, carry, observations, used = carried
            index, (act_key, env_key) = step
            first = env_state.elapsed == 0
            carry, action, extras = learner.act(state.agent.model, carry, env_state.obs, first, act_key, warming_up)
            env_state, outcome = self._env.step(env_key, env_state, action)
            ends = jnp.where(outcome.first, used + jnp.cumsum(outcome.first) - 1, rows)
            observations = jax.tree.map(lambda x, new: x.at[ends].set(new, mode="drop"), observations, outcome.arrival)
            carried = env_state, carry, store(observations, outcome.obs, index + 1), used + outcome.first.sum()
            return carried, (action, extras, outcome._replace(obs={}, arrival={}))

        play_key, learn_key = jax.random.split(jax.random.key(seed))
        blank = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), env_state.obs)
        first = env_state.elapsed == 0
        start = env_state, state.carry, store(blank, env_state.obs, 0), jnp.array((length + 1) * copies)
        steps_and_keys = jnp.arange(length), jax.random.split(play_key, (length, 2))
        (env_state, carry, observations, _), (action, extras, outcome) = lax.scan(advance, start, steps_and_keys)
        first = jnp.concatenate([first[None], outcome.first])
        rollout = Rollout(observations, first, action, outcome.reward, outcome.terminated, outcome.truncated)
        state, metrics = learner.learn(state._replace(carry=carry), rollout, extras, steps, learn_key, warming_up)
        finite = {f"observation {name!r}": all_finite(values) for name, values in observations.items()}
        played = Played(outcome.reward, outcome.first, rollout.mask, outcome.info)
        return state, env_state, played, metrics, {**finite, "reward": all_finite(outcome.reward)}


class HostDriver(Driver):
    def __init__(self, learner: Learner, env: HostEnv) -> None:
        self._learner, self._env = learner, env
        rows = (2 * learner.agent.rollout + 1) * learner.copies
        self._observations = {f.name: _aligned((rows, *f.stacked_shape), f.dtype) for f in learner.spec.fields}
        self._programs: dict[bool, tuple[Any, Any]] = {}

    def restart(self, seed: int) -> None:
        self._obs, self._first = self._env.reset(seed), np.ones(self._learner.copies, bool)

    def compile(self, state: LearnerState, warming_up: bool) -> None:
        learner, length = self._learner, self._learner.agent.rollout
        leaves, structure = jax.tree.flatten(state.agent.model)

        def act(leaves: list[Array], carry: Any, obs: Obs, first: Array, counter: Array) -> Any:
            return learner.act(jax.tree.unflatten(structure, leaves), carry, obs, first, key_of(counter), warming_up)

        def learn(state: LearnerState, rollout: Rollout, extras: Any, steps: Array, seed: Array) -> Any:
            return learner.learn(state, rollout, extras, steps, jax.random.key(seed), warming_up)

        acting = jax.jit(act).lower(leaves, state.carry, self._obs, self._first, np.zeros(2, np.uint32))
        _, action, extras = jax.tree.map(lambda x: jax.ShapeDtypeStruct((length, *x.shape), x.dtype), acting.out_info)
        first: Any = np.zeros((length + 1, learner.copies), bool)
        flags = first[1:]
        rollout = Rollout(
            self._observations, first, action, flags.astype("f"), flags, flags, flags if self._env.idles else None
        )
        learning = jax.jit(learn, donate_argnums=0).lower(state, rollout, extras, np.float32(0), 0)
        self._programs[warming_up] = acting.compile(), learning.compile()

    def iterate(self, state: LearnerState, steps: int, seed: int, warming_up: bool) -> Iteration:
        length, copies = self._learner.agent.rollout, self._learner.copies
        act, learn = self._programs[warming_up]
        leaves = jax.tree.leaves(state.agent.model)  # flattening the model costs more than running it
        carry, firsts, decisions, outcomes, used = state.carry, [self._first], [], [], (length + 1) * copies
        self._store(0, self._obs)
        for step in range(length):
            carry, action, extras = act(leaves, carry, self._obs, self._first, np.array([seed, step], np.uint32))
            action = np.asarray(action)
            outcome = self._env.step(action)
            self._obs, self._first = outcome.obs, outcome.first
            self._store((step + 1) * copies, outcome.obs)
            if not self._env.idles and outcome.first.any():
                used = self._store(used, {name: values[outcome.first] for name, values in outcome.arrival.items()})
            firsts.append(outcome.first)
            decisions.append((action, extras))
            outcomes.append((outcome.reward, outcome.terminated, outcome.truncated, outcome.valid, outcome.info))
        action, extras = jax.tree.map(_stack, *decisions)
        reward, terminated, truncated, valid, info = jax.tree.map(_stack, *outcomes)
        rollout = Rollout(self._observations, _stack(*firsts), action, reward.astype("f"), terminated, truncated, valid)
        state, metrics = learn(state._replace(carry=carry), rollout, extras, np.float32(steps), seed)
        jax.block_until_ready(state)  # JAX reads the observations in place, and the next rollout overwrites them
        played = Played(reward, terminated | truncated, np.ones(reward.shape, bool) if valid is None else valid, info)
        return state, played, jax.device_get(metrics)

    def close(self) -> None:
        self._env.close()

    def _store(self, row: int, obs: Obs) -> int:
        end = row + len(next(iter(obs.values())))
        for name, values in obs.items():
            self._observations[name][row:end] = values
        return end


def _stack(*steps: Any) -> Any:
    return np.array([np.asarray(step) for step in steps])  # NumPy would walk a JAX array number by number


def _aligned(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Zeros that JAX can read without a copy. Rows that are never written take no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
