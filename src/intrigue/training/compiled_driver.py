"""Rollouts and learning in one compiled program, for JAX environments."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from intrigue.core.devices import repeat, split
from intrigue.core.rollout import Rollout
from intrigue.core.spec import without_views
from intrigue.envs.compiled import Vectorized, VectorState
from intrigue.envs.host import not_finite
from intrigue.training.driver import Driver, Iteration, Played
from intrigue.training.learner import Learner, LearnerState, all_finite
from intrigue.training.programs import Programs
from intrigue.training.seeds import rollout_key

STRIDE_STEPS = 4096
"""Small compiled rollouts run back to back up to this many steps, or Python would take longer than they do."""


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
