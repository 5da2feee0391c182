"""EnvPool's simulators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import joblib
import numpy as np

from intrigue.core.errors import UsageError, require, unknown
from intrigue.core.rollout import Outcome
from intrigue.core.spec import Field, Obs
from intrigue.envs.host import HostEnv, read_batch, read_info, with_rows
from intrigue.envs.positions import POSITION


class Pool(HostEnv):
    """EnvPool would spend a step on each reset; resetting the ended copies at once avoids that."""

    def __init__(
        self,
        task: str,
        kwargs: Mapping[str, Any],
        copies: int,
        fields: Sequence[Field],
        info_keys: Sequence[str],
        extend_info: Callable[[dict[str, Any]], dict[str, Any]] = lambda info: info,
    ) -> None:
        self.copies, self._task, self._kwargs = copies, task, kwargs
        self._fields, self._info_keys, self._extend_info = fields, info_keys, extend_info
        self._pool: Any = None
        self._time_limit: int | None = None

    def reset(self, seed: int) -> Obs:
        self.close()
        self._pool = make_pool(self._task, self._kwargs, self.copies, seed)  # a pool is seeded only when made
        if "num_levels" in self._pool.config:  # Procgen plays on past any limit but its own
            self._time_limit = self._pool.config["max_episode_steps"]
        return read_batch(self._fields, self._pool.reset()[0])

    def step(self, actions: np.ndarray) -> Outcome:
        raw, reward, terminated, truncated, raw_info = self._pool.step(actions)
        obs = arrival = read_batch(self._fields, raw)
        if self._time_limit:
            truncated = truncated | (raw_info["elapsed_step"] >= self._time_limit)
        info = read_info(self._extend_info(raw_info), self._info_keys, self.copies) if self._info_keys else {}
        first, position = terminated | truncated, raw_info.get(POSITION)
        if first.any():
            raw, reset_info = self._pool.reset(np.flatnonzero(first))
            obs = with_rows(arrival, reset_info["env_id"], read_batch(self._fields, raw))
        return Outcome(obs, arrival, reward, terminated, truncated, first, info, position=position)

    def render(self) -> np.ndarray | None:
        return self._pool.render()[0]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None


def make_pool(task: str, kwargs: Mapping[str, Any], copies: int, seed: int) -> Any:
    envpool = require("envpool", "envpool")
    if task not in envpool.list_all_envs():
        raise unknown("EnvPool task", task, envpool.list_all_envs(), "See envpool.list_all_envs()")
    # EnvPool counts the machine's cores, which under a scheduler are more than this job may use.
    options = {"num_threads": min(copies, joblib.cpu_count()), "render_mode": "rgb_array", **kwargs}
    pool = envpool.make_gymnasium(task, num_envs=copies, seed=seed, **options)
    with warnings.catch_warnings(action="ignore"):  # its spaces are built on first use, with a warning about rounding
        _ = pool.observation_space, pool.action_space
    if pool.config["max_num_players"] > 1 or pool.config["batch_size"] not in (0, copies):
        raise UsageError(f"{task} has several players or a partial batch. Choose a synchronous task with one player.")
    return pool
