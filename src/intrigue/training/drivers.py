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
from intrigue.envs.compiled import Vectorized, VectorState
from intrigue.envs.host import HostEnv, not_finite
from intrigue.envs.source import Source
from intrigue.training.learner import Learner, LearnerState, all_finite


class Played(NamedTuple):
    """What the episode statistics need of a rollout, as [steps, copies]."""

    reward: Any
    ended: Any
    valid: Any
    info: dict[str, Any]


class Driver(abc.ABC):
    env_state: Any = None
    """The environments' state, where a checkpoint can hold it."""

    @abc.abstractmethod
    def restart(self, seed: int) -> None:
        """Start a new episode in every copy."""

    @abc.abstractmethod
    def iterate(
        self, state: LearnerState, steps: int, seed: int, warming_up: bool
    ) -> tuple[LearnerState, Played, dict]:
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
        self._iterate = jax.jit(self._play_and_learn, static_argnums=4, donate_argnums=(0, 1))

    def restart(self, seed: int) -> None:
        self.env_state = self._reset(seed)

    def iterate(
        self, state: LearnerState, steps: int, seed: int, warming_up: bool
    ) -> tuple[LearnerState, Played, dict]:
        state, self.env_state, *results = self._iterate(state, self.env_state, np.float32(steps), seed, warming_up)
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
        self._act = jax.jit(self._act_on_leaves, static_argnums=5)
        self._learn = jax.jit(self._learn_from_seed, static_argnums=5, donate_argnums=0)

    def restart(self, seed: int) -> None:
        self._obs, self._first = self._env.reset(seed), np.ones(self._learner.copies, bool)

    def iterate(
        self, state: LearnerState, steps: int, seed: int, warming_up: bool
    ) -> tuple[LearnerState, Played, dict]:
        length, copies = self._learner.agent.rollout, self._learner.copies
        # Flattening the model costs more than running it, so that is done once per rollout.
        leaves, self._model_structure = jax.tree.flatten(state.agent.model)
        carry, firsts, history, used = state.carry, [self._first], [], (length + 1) * copies
        self._store(0, self._obs)
        for step in range(length):
            counter = np.array([seed, step], np.uint32)
            carry, action, extras = self._act(leaves, carry, self._obs, self._first, counter, warming_up)
            action = np.asarray(action)
            outcome = self._env.step(action)
            self._obs, self._first = outcome.obs, outcome.first
            self._store((step + 1) * copies, outcome.obs)
            if outcome.valid is None and outcome.first.any():
                used = self._store(used, {name: values[outcome.first] for name, values in outcome.arrival.items()})
            firsts.append(outcome.first)
            history.append((action, extras, outcome[2:]))
        action, extras, (reward, terminated, truncated, _, info, valid) = jax.tree.map(lambda *x: np.array(x), *history)
        rollout = Rollout(
            self._observations, np.array(firsts), action, reward.astype("f"), terminated, truncated, valid
        )
        state, metrics = self._learn(state._replace(carry=carry), rollout, extras, np.float32(steps), seed, warming_up)
        # JAX reads the observations in place, so it must be done before they are written again.
        jax.block_until_ready(state)
        played = Played(reward, terminated | truncated, np.ones(reward.shape, bool) if valid is None else valid, info)
        return state, played, jax.device_get(metrics)

    def close(self) -> None:
        self._env.close()

    def _store(self, row: int, obs: dict[str, np.ndarray]) -> int:
        for name, values in obs.items():
            self._observations[name][row : row + len(values)] = values
        return row + len(values)

    def _act_on_leaves(self, leaves: list, carry: Any, obs: Any, first: Array, counter: Array, warming_up: bool) -> Any:
        model = jax.tree.unflatten(self._model_structure, leaves)
        return self._learner.act(
            model, carry, obs, first, jax.random.wrap_key_data(counter, impl="threefry2x32"), warming_up
        )

    def _learn_from_seed(self, state: Any, rollout: Rollout, extras: Any, steps: Array, seed: Array, warm: bool) -> Any:
        return self._learner.learn(state, rollout, extras, steps, jax.random.key(seed), warm)


def _aligned(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Zeros that JAX can read without a copy. Rows that are never written take no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
