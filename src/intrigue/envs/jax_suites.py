"""gymnax and Craftax, as compiled environments."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from jax import Array

from intrigue.core.errors import UsageError, require, unknown
from intrigue.envs.compiled import Environment

CRAFTAX_TASKS = tuple(f"Craftax-{game}{view}-v1" for game in ("", "Classic-") for view in ("Symbolic", "Pixels"))


class Gymnax(Environment):
    """Uses `step_env` and `reset_env`, which leave resets and the time limit to the caller."""

    def __init__(self, env: Any, overrides: Mapping[str, Any]) -> None:
        known = [field.name for field in dataclasses.fields(env.default_params)]
        for name in overrides:
            if name not in known:
                raise unknown("setting", f"env.kwargs.{name}", (f"env.kwargs.{option}" for option in known))
        self._env, self._params = env, env.default_params.replace(**overrides)
        self.observation_space = _space(env.observation_space(self._params))
        self.action_space = _space(env.action_space(self._params))

    def reset(self, key: Array) -> tuple[Any, Any]:
        obs, state = self._env.reset_env(key, self._params)
        return state, obs

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, ...]:
        obs, state, reward, terminated, info = self._env.step_env(key, state, action, self._params)
        return state, obs, reward, terminated, self._env.is_truncated(state, self._params), info


class Craftax(Gymnax):
    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, ...]:
        obs, state, reward, _, info = self._env.step_env(key, state, action, self._params)
        # Craftax has one flag for death and for the time limit; with the clock wound back it means death alone.
        terminated = self._env.is_terminal(state.replace(timestep=0), self._params)
        return state, obs, reward, terminated, state.timestep >= self._params.max_timesteps, info

    def render(self, state: Any) -> np.ndarray:
        return np.asarray(self._draw(state)).astype(np.uint8)

    @functools.cached_property
    def _draw(self) -> Any:
        game = type(self._env).__module__.rsplit(".envs.", 1)[0]
        return jax.jit(importlib.import_module(f"{game}.renderer").make_craftax_pixel_renderer(16))


def make_gymnax(task: str, kwargs: Mapping[str, Any]) -> Gymnax:
    """`kwargs` may hold both the constructor's arguments and the environment's parameters."""
    gymnax = require("gymnax", "gymnax")
    if task not in gymnax.registered_envs:
        raise unknown("gymnax task", task, gymnax.registered_envs)
    params = {field.name for field in dataclasses.fields(gymnax.make(task)[1])}
    env, _ = gymnax.make(task, **{name: value for name, value in kwargs.items() if name not in params})
    return Gymnax(env, {name: value for name, value in kwargs.items() if name in params})


def make_craftax(task: str, kwargs: Mapping[str, Any]) -> Craftax:
    if task not in CRAFTAX_TASKS:
        raise unknown("Craftax task", task, CRAFTAX_TASKS)
    require("flax.struct", "craftax")
    return Craftax(require("craftax.craftax_env", "craftax").make_craftax_env_from_name(task, auto_reset=False), kwargs)


def adapt(env: Any, kwargs: Mapping[str, Any]) -> Gymnax:
    """A gymnax or Craftax object that the user made."""
    return (Craftax if type(env).__module__.startswith("craftax.") else Gymnax)(env, kwargs)


def _space(space: Any) -> spaces.Space:
    match type(space).__name__:
        case "Discrete":
            return spaces.Discrete(space.n)
        case "Box":
            # Several tasks declare integers and return fractions, so every Box is read as floats.
            low, high = (
                np.broadcast_to(np.asarray(bound, np.float32), space.shape) for bound in (space.low, space.high)
            )
            return spaces.Box(low, high)
        case "Dict":
            return spaces.Dict({name: _space(inner) for name, inner in space.spaces.items()})
        case "Tuple":
            return spaces.Tuple(map(_space, space.spaces))
    raise UsageError(f"The space {space} is unsupported. Use Box, Discrete, Dict or Tuple.")
