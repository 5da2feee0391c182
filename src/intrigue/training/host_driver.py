"""A Python loop, for environments that are not compiled."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import Array

from intrigue.bonuses.observer import Sight
from intrigue.core.devices import repeat, split
from intrigue.core.rollout import Outcome, Rollout
from intrigue.core.spec import Obs, without_views
from intrigue.envs.host import HostEnv
from intrigue.training.driver import Driver, Iteration, Played
from intrigue.training.learner import Learner, LearnerState
from intrigue.training.programs import Programs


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
