"""The two ways to feed the learner: one compiled scan for JAX environments, and a Python loop for the rest."""

import abc
import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from intrigue.bonuses.observer import Sight
from intrigue.core.devices import repeat, split
from intrigue.core.rollout import Outcome, Rollout
from intrigue.core.spec import Obs, without_views
from intrigue.envs.compiled import Vectorized, VectorState
from intrigue.envs.host import HostEnv, not_finite
from intrigue.envs.source import Source
from intrigue.training.learner import Learner, LearnerState, all_finite
from intrigue.training.programs import Programs
from intrigue.training.seeds import rollout_key

STRIDE_STEPS = 4096
"""Small compiled rollouts run back to back up to this many steps, or Python would take longer than they do."""


class Played(NamedTuple):
    """What the episode statistics need of a rollout, as [steps, copies]."""

    reward: Any
    ended: Any
    valid: Any
    info: dict[str, Any]
    position: Any


Iteration = tuple[LearnerState, Played, dict[str, Any]]


class Driver(abc.ABC):
    env_state: Any = None
    """The environments' state, where a checkpoint can hold it."""
    stride = 1
    """The most rollouts that one call of `iterate` takes."""

    @abc.abstractmethod
    def restart(self, seed: int) -> None:
        """Start a new episode in every copy."""

    @abc.abstractmethod
    def compile(self, state: LearnerState, warming_up: bool) -> None:
        """Get ready for that kind of iteration. It follows a `restart`."""

    @abc.abstractmethod
    def iterate(self, state: LearnerState, steps: int, seeds: Sequence[int], warming_up: bool) -> Iteration:
        """For each seed, play a rollout and learn from it. `state` is used up, and the metrics are the last one's."""

    def close(self) -> None:  # noqa: B027
        """Release the environments."""


def make_driver(learner: Learner, source: Source, info_keys: Sequence[str], programs: Programs) -> Driver:
    if source.compiled is not None:
        return CompiledDriver(learner, source.vectorized(source.copies, info_keys), programs)
    return HostDriver(learner, source.open(source.copies, info_keys), programs)


class CompiledDriver(Driver):
    def __init__(self, learner: Learner, env: Vectorized, programs: Programs) -> None:
        self._learner, self._env, self._programs = learner, env, programs
        self._reset = programs.get(
            "reset", lambda: jax.jit(lambda seed: env.reset(jax.random.key(seed))).lower(0).compile()
        )
        self._iterations: dict[bool, Any] = {}
        self.stride = max(STRIDE_STEPS // learner.batch, 1)

    def restart(self, seed: int) -> None:
        self.env_state = self._reset(seed)

    def compile(self, state: LearnerState, warming_up: bool) -> None:
        def make() -> Any:
            program = jax.jit(self._play_many, static_argnums=5, donate_argnums=(0, 1))
            return program.lower(state, self.env_state, *self._schedule(0, [0]), warming_up).compile()

        self._iterations[warming_up] = self._programs.get(("iterate", warming_up), make)

    def iterate(self, state: LearnerState, steps: int, seeds: Sequence[int], warming_up: bool) -> Iteration:
        program = self._iterations[warming_up]
        state, self.env_state, *results = program(state, self.env_state, *self._schedule(steps, seeds))
        played, metrics, finite = jax.device_get(results)
        for what, is_finite in finite.items():
            if not is_finite:
                raise not_finite(what)
        return state, jax.tree.map(lambda x: x[: len(seeds)].reshape(-1, *x.shape[2:]), played), metrics

    def _schedule(self, steps: int, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray, int]:
        starts = steps + self._learner.batch * np.arange(self.stride)
        return starts.astype(np.float32), np.resize(np.array(seeds, np.int32), self.stride), len(seeds)

    def _play_many(
        self, state: LearnerState, env_state: VectorState, steps: Array, seeds: Array, count: Array, warming_up: bool
    ) -> tuple[Any, ...]:
        play = jax.jit(functools.partial(self._play_and_learn, warming_up=warming_up))  # so that it is traced once
        if self.stride == 1:
            state, env_state, played, metrics, finite = play(state, env_state, steps[0], seeds[0])
            played = jax.tree.map(lambda x: x[None], played)
        else:

            def advance(carried: tuple[Any, ...]) -> tuple[Any, ...]:
                index, state, env_state, played, _, _ = carried
                state, env_state, new, metrics, finite = play(state, env_state, steps[index], seeds[index])
                played = jax.tree.map(lambda all_, one: all_.at[index].set(one), played, new)
                return index + 1, state, env_state, played, metrics, finite

            def goes_on(carried: tuple[Any, ...]) -> Array:
                index, *_, metrics, finite = carried
                return (index < count) & jnp.array([*finite.values(), all_finite(metrics.get("raw_bonus"))]).all()

            shapes = play.eval_shape(state, env_state, steps[0], seeds[0])[2:]
            played, metrics, finite = jax.tree.map(lambda shape: jnp.ones(shape.shape, shape.dtype), shapes)
            played = jax.tree.map(lambda x: jnp.broadcast_to(x, (self.stride, *x.shape)), played)
            start = 0, state, env_state, played, metrics, finite
            _, state, env_state, played, metrics, finite = lax.while_loop(goes_on, advance, start)
        return state.placed(), split(env_state), played, metrics | {"finite": [state.is_finite()]}, finite

    def _play_and_learn(
        self, state: LearnerState, env_state: VectorState, steps: Array, seed: Array, warming_up: bool
    ) -> tuple[Any, ...]:
        learner, length, copies = self._learner, self._learner.agent.rollout, self._learner.copies
        rows = (2 * length + 1) * copies

        def store(observations: Any, obs: Any, step: Any) -> Any:
            return jax.tree.map(
                lambda x, new: lax.dynamic_update_slice_in_dim(x, new, step * copies, 0), observations, obs
            )

        def advance(carried: tuple[Any, ...], step: tuple[Array, ...]) -> tuple[tuple[Any, ...], Any]:
            env_state, carry, sight, views, observations, used = carried
            index, noise, env_key = step
            first = env_state.elapsed == 0
            acting = state.agent.model, state.agent.guide
            carry, action, extras = learner.act(acting, carry, env_state.obs | views, first, noise, warming_up)
            env_state, outcome = self._env.step(env_key, env_state, action)
            if views:
                sight, arrived, views = learner.observe(sight, outcome)
                outcome = outcome._replace(obs=outcome.obs | views, arrival=outcome.arrival | arrived)
            ends = jnp.where(outcome.first, used + jnp.cumsum(outcome.first) - 1, rows)
            observations = jax.tree.map(lambda x, new: x.at[ends].set(new, mode="drop"), observations, outcome.arrival)
            carried = (
                env_state,
                carry,
                sight,
                views,
                store(observations, outcome.obs, index + 1),
                used + outcome.first.sum(),
            )
            return carried, (action, extras, outcome._replace(obs={}, arrival={}))

        first = env_state.elapsed == 0
        sight, views = (state.sight, {}) if warming_up else learner.observer.look(state.sight, env_state.obs, first)
        blank = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), env_state.obs | views)
        start = (
            env_state,
            state.carry,
            sight,
            views,
            store(blank, env_state.obs | views, 0),
            jnp.array((length + 1) * copies),
        )
        noise = jax.random.uniform(rollout_key(seed, "act"), learner.noise_shape)
        per_step = jnp.arange(length), noise, jax.random.split(rollout_key(seed, "env"), length)
        (env_state, carry, sight, _, observations, _), (action, extras, outcome) = lax.scan(advance, start, per_step)
        first = jnp.concatenate([first[None], outcome.first])
        rollout = Rollout(observations, first, action, outcome.reward, outcome.terminated, outcome.truncated)
        rollout, extras = repeat((rollout, extras))  # a device learns from any copy's steps
        state, metrics = learner.learn(
            state._replace(carry=carry, sight=sight), rollout, extras, steps, seed, warming_up
        )
        metrics.pop("finite", None)  # once for all rollouts is enough, since NaN stays
        finite = {f"observation {name!r}": all_finite(values) for name, values in without_views(observations).items()}
        played = Played(outcome.reward, outcome.first, rollout.mask, outcome.info, outcome.position)
        return state.placed(), split(env_state), played, metrics, {**finite, "reward": all_finite(outcome.reward)}


class HostDriver(Driver):
    def __init__(self, learner: Learner, env: HostEnv, programs: Programs) -> None:
        self._learner, self._env, self._programs = learner, env, programs
        rows = (2 * learner.agent.rollout + 1) * learner.copies
        self._observations = {
            f.name: _aligned((rows, *f.stacked_shape), f.dtype)
            for f in (*learner.spec.fields, *learner.agent_spec.views)
        }
        self._acting: dict[bool, Any] = {}
        self._stages: dict[str, Any] = {}
        self._helper = ThreadPoolExecutor(1)

    def restart(self, seed: int) -> None:
        self._obs, self._first = self._env.reset(seed), np.ones(self._learner.copies, bool)

    def compile(self, state: LearnerState, warming_up: bool) -> None:
        programs = self._programs.get(("iterate", warming_up), lambda: self._compile(state, warming_up))
        self._acting[warming_up] = programs[0]
        self._stages |= programs[1]
        if self._learner.observer.shown and not warming_up:
            self._look, self._observe = self._programs.get("observe", lambda: self._compile_observer(state))

    def _compile_observer(self, state: LearnerState) -> tuple[Any, Any]:
        learner, shared = self._learner, state.sight.shared

        def observe(shared: Any, own: Any, outcome: Outcome) -> Any:
            sight, *views = learner.observe(Sight(shared, own), outcome)
            # Weights come through unchanged, and returning them would copy them at each step.
            pairs = zip(jax.tree.leaves(sight.shared), jax.tree.leaves(shared), strict=True)
            return [None if new is old else repeat(new) for new, old in pairs], split(sight.own), *views

        def look(sight: Sight, obs: Obs, first: Array) -> Any:
            sight, views = learner.observer.look(sight, obs, first)
            return split(sight.own), views

        outcome = _seen(self._obs, self._obs, self._first, self._first if self._env.idles else None)
        return (
            jax.jit(look).lower(state.sight, self._obs, self._first).compile(),
            jax.jit(observe, donate_argnums=1).lower(shared, state.sight.own, outcome).compile(),
        )

    def _with_views(self, sight: Sight, outcome: Outcome) -> tuple[Sight, Outcome]:
        seen = _seen(outcome.obs, outcome.arrival, outcome.first, outcome.valid)
        changed, own, *views = self._observe(*sight, seen)
        if any(new is not None for new in changed):
            leaves, structure = jax.tree.flatten(sight.shared)
            leaves = [old if new is None else new for new, old in zip(changed, leaves, strict=True)]
            sight = sight._replace(shared=structure.unflatten(leaves))
        arrived, views = jax.tree.map(np.asarray, views)
        return sight._replace(own=own), outcome._replace(obs=outcome.obs | views, arrival=outcome.arrival | arrived)

    def _compile(self, state: LearnerState, warming_up: bool) -> tuple[Any, dict[str, Any]]:
        learner, length, compiled = self._learner, self._learner.agent.rollout, {}
        leaves, structure = jax.tree.flatten((state.agent.model, state.agent.guide))

        def act(leaves: list[Array], carry: Any, obs: Obs, first: Array, noise: Array) -> Any:
            return learner.act(jax.tree.unflatten(structure, leaves), carry, obs, first, noise, warming_up)

        def compile_stages(*stages: tuple[Any, ...]) -> list[Any]:
            results = []
            for function, *arguments in stages:
                compiled[function.__name__] = jax.jit(function, donate_argnums=0).lower(*arguments).compile()
                results.append(compiled[function.__name__].out_info)
            return results

        obs = {name: values[: learner.copies] for name, values in self._observations.items()}
        obs = without_views(obs) if warming_up else obs
        acting = jax.jit(act).lower(leaves, state.carry, obs, self._first, np.zeros(learner.noise_shape[1:], "f"))
        _, action, extras = jax.tree.map(lambda x: jax.ShapeDtypeStruct((length, *x.shape), x.dtype), acting.out_info)
        first: Any = np.zeros((length + 1, learner.copies), bool)
        flags = first[1:]
        valid = flags if self._env.idles else None
        rollout = Rollout(self._observations, first, action, flags.astype("f"), flags, flags, valid)
        learner.learn(state, rollout, extras, np.float32(0), 0, warming_up, compile_stages)
        return acting.compile(), compiled

    def iterate(self, state: LearnerState, steps: int, seeds: Sequence[int], warming_up: bool) -> Iteration:
        (seed,), sight, obs = seeds, state.sight, self._obs
        length, copies, act = self._learner.agent.rollout, self._learner.copies, self._acting[warming_up]
        leaves = jax.tree.leaves((state.agent.model, state.agent.guide))  # flattening costs more than acting
        carry, firsts, records, used = state.carry, [self._first], [], (length + 1) * copies
        if has_views := bool(self._learner.observer.shown) and not warming_up:
            own, views = self._look(sight, obs, self._first)
            sight, obs = sight._replace(own=own), obs | jax.device_get(views)
        self._store(0, obs)
        for step, noise in enumerate(np.random.default_rng(seed).random(self._learner.noise_shape, np.float32)):
            carry, action, extras = act(leaves, carry, obs, self._first, noise)
            action = np.asarray(action)
            outcome = self._env.step(action)
            self._obs, self._first = outcome.obs, outcome.first
            if has_views:
                sight, outcome = self._with_views(sight, outcome)
            self._store((step + 1) * copies, obs := outcome.obs)
            if not self._env.idles and outcome.first.any():
                used = self._store(used, {name: values[outcome.first] for name, values in outcome.arrival.items()})
            firsts.append(outcome.first)
            ends = outcome.terminated, outcome.truncated
            records.append((action, extras, outcome.reward, *ends, outcome.valid, outcome.info, outcome.position))
        action, extras, reward, terminated, truncated, valid, info, position = _stack(records)
        rollout = Rollout(self._observations, _stack(firsts), action, reward.astype("f"), terminated, truncated, valid)
        state, metrics = self._learner.learn(
            state._replace(carry=carry, sight=sight),
            rollout,
            extras,
            np.float32(steps),
            seed,
            warming_up,
            self._run_together,
        )
        valid = np.ones(reward.shape, bool) if valid is None else valid
        return state, Played(reward, terminated | truncated, valid, info, position), jax.device_get(metrics)

    def close(self) -> None:
        self._helper.shutdown()
        self._env.close()

    def _run_together(self, *stages: tuple[Any, ...]) -> list[Any]:
        """Small networks cannot keep every core busy alone, so the bonus learns while the agent does."""

        def run(function: Any, *arguments: Any) -> Any:
            # JAX reads the observations in place, so it must finish before the next rollout overwrites them.
            return jax.block_until_ready(self._stages[function.__name__](*arguments))

        # Convolutions on a long rollout do fill the cores, and programs that span the devices can block one another.
        is_heavy = self._learner.spec.has_large_image and not self._learner.is_brief
        if is_heavy or self._programs.mesh is not None:
            return [run(*stage) for stage in stages]
        others = [self._helper.submit(run, *stage) for stage in stages[1:]]
        return [run(*stages[0]), *(other.result() for other in others)]

    def _store(self, row: int, obs: Obs) -> int:
        end = row + len(next(iter(obs.values())))
        for name, values in obs.items():
            self._observations[name][row:end] = values
        return end


def _seen(obs: Obs, arrival: Obs, first: Any, valid: Any) -> Outcome:
    """Only what an observer reads of a step."""
    return Outcome(obs, arrival, None, None, None, first, {}, valid)


def _stack(steps: list[Any]) -> Any:
    """One tree of arrays over time, from a tree for each step."""
    structure, leaves = jax.tree.structure(steps[0]), [np.asarray(leaf) for leaf in jax.tree.leaves(steps)]
    return structure.unflatten(np.array(leaves[index :: structure.num_leaves]) for index in range(structure.num_leaves))


def _aligned(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Zeros that JAX can read without a copy. Rows that are never written take no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
