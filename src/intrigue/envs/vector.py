"""A ready Gymnasium vector environment, in any of its autoreset modes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from intrigue.core.rollout import Outcome
from intrigue.core.spec import Field, Obs
from intrigue.envs.host import HostEnv, read_batch, read_each, read_info, with_rows


class Vector(HostEnv):
    """It never closes the environment, which is the caller's."""

    def __init__(self, env: Any, fields: Sequence[Field], info_keys: Sequence[str]) -> None:
        self.copies, self._env, self._fields, self._info_keys = env.num_envs, env, fields, info_keys
        # The attribute comes first: some classes share one metadata dictionary among all their instances.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self.idles = self._mode is AutoresetMode.NEXT_STEP

    def reset(self, seed: int) -> Obs:
        self._resetting = np.zeros(self.copies, bool)
        return read_batch(self._fields, self._env.reset(seed=seed)[0])

    def step(self, actions: np.ndarray) -> Outcome:
        raw, reward, terminated, truncated, raw_info = self._env.step(actions)
        obs = arrival = read_batch(self._fields, raw)
        reward, terminated, truncated = np.array(reward, float), np.array(terminated, bool), np.array(truncated, bool)
        info = read_info(raw_info, self._info_keys, self.copies)
        ended = terminated | truncated
        if self.idles:
            # Wrappers and custom classes need not support partial resets, so the idle step is taken and marked.
            first, self._resetting = self._resetting, ended
            return Outcome(obs, arrival, np.where(first, 0, reward), terminated, truncated, first, info, valid=~first)
        if ended.any() and self._mode is AutoresetMode.SAME_STEP:
            arrival = with_rows(obs, ended, read_each(self._fields, raw_info["final_obs"][ended]))
            final = read_info(raw_info.get("final_info", raw_info), self._info_keys, self.copies)
            info = {key: np.where(ended, final[key], values) for key, values in info.items()}
        elif ended.any():
            obs = read_batch(self._fields, self._env.reset(options={"reset_mask": ended.copy()})[0])
        return Outcome(obs, arrival, reward, terminated, truncated, ended, info)

    def render(self) -> np.ndarray | None:
        return self._env.render()[0] if self._env.render_mode == "rgb_array" else None
