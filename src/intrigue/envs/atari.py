"""Atari games. Every backend repeats an action for four frames and shows the brighter of the last two, grey, at 84×84.

There are no no-op starts, no FIRE at reset and no ending at a lost life. Rewards are the game's own score.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from intrigue.core.errors import require
from intrigue.core.spec import Field
from intrigue.envs.host import HostEnv
from intrigue.envs.pool import Pool
from intrigue.envs.settings import EnvSettings
from intrigue.envs.vector import Vector

FRAME_SKIP = 4
SIDE = 84
ROOM = "room"
"""The info key under which a backend reports the room."""
ROOM_ADDRESSES = {"montezuma_revenge": 3, "pitfall": 1}
"""Where in the console's RAM a game keeps the number of the room."""

_COMMON_KWARGS = {"game", "frameskip", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode"}


def game_kwargs(spec: EnvSpec, settings: EnvSettings) -> dict[str, Any] | None:
    """The emulator's arguments, or None if this is no Atari game seen through its screen."""
    kwargs = {**spec.kwargs, **settings.kwargs}
    if not str(spec.entry_point).startswith("ale_py.") or kwargs.pop("obs_type", "rgb") == "ram":
        return None
    if settings.atari.sticky_actions is not None and "repeat_action_probability" not in settings.kwargs:
        kwargs["repeat_action_probability"] = settings.atari.sticky_actions
    if settings.max_steps:
        frames = settings.max_steps * settings.kwargs.get("frameskip", FRAME_SKIP)
        kwargs["max_num_frames_per_episode"] = min(frames, kwargs.get("max_num_frames_per_episode") or frames)
    return kwargs


def suits_vector_backends(kwargs: Mapping[str, Any], settings: EnvSettings) -> bool:
    return set(kwargs) <= _COMMON_KWARGS and "frameskip" not in settings.kwargs


def make_single(spec: EnvSpec, kwargs: Mapping[str, Any], frame_skip: int) -> gym.Env:
    require("cv2", "atari")
    ale_py = require("ale_py", "atari")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    # The preprocessing reads the screen itself, so the emulator's own observation is the cheap one.
    env: gym.Env = ale_py.AtariEnv(**{**spec.kwargs, **kwargs, "frameskip": 1, "obs_type": "ram"})
    env.observation_space = gym.spaces.Box(0, 255, (*env.unwrapped.ale.getScreenDims(), 3), np.uint8)  # type: ignore[attr-defined]
    env = gym.wrappers.AtariPreprocessing(env, noop_max=0, frame_skip=frame_skip, screen_size=SIDE)
    return _Rooms(env, ROOM_ADDRESSES[kwargs["game"]]) if kwargs["game"] in ROOM_ADDRESSES else env


class _Rooms(gym.Wrapper):
    def __init__(self, env: gym.Env, address: int) -> None:
        super().__init__(env)
        self._ale, self._address = env.get_wrapper_attr("ale"), address

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(action)
        return *result, {**info, ROOM: self._ale.getRAM()[self._address]}


def open_ale(kwargs: Mapping[str, Any], copies: int, fields: Sequence[Field], info_keys: Sequence[str]) -> HostEnv:
    env = require("ale_py", "atari").AtariVectorEnv(
        **{**kwargs, "frameskip": FRAME_SKIP},
        num_envs=copies,
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
        stack_num=1,
        noop_max=0,
        use_fire_reset=False,
        reward_clipping=False,
    )
    return Vector(env, fields, info_keys)


def open_pool(kwargs: Mapping[str, Any], copies: int, fields: Sequence[Field], info_keys: Sequence[str]) -> HostEnv:
    options = {
        "repeat_action_probability": kwargs["repeat_action_probability"],
        "full_action_space": kwargs["full_action_space"],
        "max_episode_steps": kwargs["max_num_frames_per_episode"] // FRAME_SKIP,
        "stack_num": 1,
        "noop_max": 1,  # its least: exactly one idle frame
        "use_fire_reset": False,
    }
    address = ROOM_ADDRESSES.get(kwargs["game"])

    def add_room(info: dict[str, Any]) -> dict[str, Any]:
        return info if address is None else {**info, ROOM: info["ram"][:, address]}

    return Pool(pool_task(kwargs), options, copies, fields, info_keys, add_room)


def pool_task(kwargs: Mapping[str, Any]) -> str:
    return kwargs["game"].title().replace("_", "") + "-v5"


def shrink_screens(screens: np.ndarray) -> np.ndarray:
    """Make a batch of the emulator's full screens, in colour or grey, into what the agent was trained on."""
    cv2 = require("cv2", "atari")
    grey = [cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY) if screen.ndim == 3 else screen for screen in screens]
    return np.stack([cv2.resize(screen, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for screen in grey])
