"""Turns what the user gave as the environment into its spec and a way to open copies of it."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import jax
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from intrigue.core.errors import UsageError, require, unknown
from intrigue.core.spec import Field, Spec
from intrigue.envs import atari, jax_suites
from intrigue.envs.compiled import Environment, OnHost, Vectorized
from intrigue.envs.copies import Copies
from intrigue.envs.deep_sea import DeepSea
from intrigue.envs.host import Guarded, HostEnv, blame_environment
from intrigue.envs.maze_built_in import BUILT_IN
from intrigue.envs.maze_ids import FILE_PREFIX, make_maze, open_maze_file, without_stored_layout
from intrigue.envs.noisy_tv import TV, with_remote
from intrigue.envs.pool import Pool, make_pool
from intrigue.envs.registry import OWN_IDS, find_spec, find_wrapper, installed
from intrigue.envs.settings import Backend, EnvSettings
from intrigue.envs.spaces import read_spec
from intrigue.envs.twins import has_twin
from intrigue.envs.vector import Vector
from intrigue.envs.workers import Workers

Opener = Callable[[int, Sequence[Field], Sequence[str]], HostEnv]
"""Makes a backend from the number of copies, the fields to read and the info keys to report."""


@dataclasses.dataclass(frozen=True)
class Source:
    settings: EnvSettings
    spec: Spec
    opener: Opener | None = None
    drawing_opener: Opener | None = None
    compiled: Environment | None = None
    is_shared: bool = False
    """There is only the user's one vector environment, so an evaluation interrupts its episodes."""
    is_atari: bool = False
    has_rooms: bool = False
    solved_at: float | None = None
    """The return that the environment's registration calls solved."""
    _vectorized: dict[Any, Vectorized] = dataclasses.field(default_factory=dict, init=False)

    @property
    def copies(self) -> int:
        return self.settings.copies or 1

    @property
    def tv(self) -> TV | None:
        return TV(self.spec, self.settings.noisy_tv) if self.settings.noisy_tv else None

    def vectorized(self, copies: int, info_keys: Sequence[str] = ()) -> Vectorized:
        assert self.compiled is not None
        new = Vectorized(self.compiled, self.spec, copies, self.settings.max_steps, tuple(info_keys), self.tv)
        return self._vectorized.setdefault((copies, *info_keys), new)  # kept, with what it has compiled

    def open(self, copies: int, info_keys: Sequence[str] = (), drawing: bool = False) -> HostEnv:
        opener = (self.drawing_opener if drawing else None) or self.opener
        if opener is None:
            return OnHost(self.vectorized(copies, info_keys))
        return Guarded(lambda: opener(copies, self.spec.fields, info_keys), self.spec, self.tv)


def locate(env: Any, settings: EnvSettings) -> Source:
    """`env` is an id, a factory, a Gymnasium vector environment or a JAX environment."""
    with blame_environment("being made", UsageError):
        if name_of(env) != settings.id:
            settings = dataclasses.replace(without_stored_layout(settings), id=name_of(env))
        return _from_id(env, settings) if isinstance(env, str) else _from_object(env, settings)


def name_of(env: Any) -> str:
    name = getattr(env, "__qualname__", type(env).__qualname__).rpartition(".")[2].strip("<>")
    return env if isinstance(env, str) else f"<{name}>"


def is_users_own(env_id: str) -> bool:
    """Whether making this environment would run code of the user's."""
    return env_id.startswith("<") or (":" in env_id and not env_id.startswith(FILE_PREFIX))


def _from_id(env_id: str, settings: EnvSettings) -> Source:
    if env_id.startswith(FILE_PREFIX):
        return _from_compiled(*open_maze_file(settings))
    suite, _, task = env_id.partition("/")
    match suite:
        case "intrigue" if task in BUILT_IN:
            return _from_compiled(make_maze(BUILT_IN[task], settings.kwargs), settings)
        case "intrigue":
            if not (size := re.fullmatch(r"DeepSea-(\d{1,9})", task)):
                raise unknown("environment", env_id, OWN_IDS)
            return _from_compiled(DeepSea(int(size[1]), **settings.kwargs), settings)
        case "gymnax":
            return _from_compiled(jax_suites.make_gymnax(task, settings.kwargs), settings)
        case "craftax":
            return _from_compiled(jax_suites.make_craftax(task, settings.kwargs), settings)
        case "envpool":
            return _from_pool(task, settings)
    spec = find_spec(env_id)
    if (game := atari.game_kwargs(spec, settings)) is not None:
        return _from_atari(spec, game, settings)
    faster: dict[Backend, Opener] = {}
    is_stock = str(spec.entry_point).startswith(("gymnasium.", "minigrid."))
    if is_stock and has_twin(spec.id) and not (settings.kwargs or settings.max_steps):
        faster["envpool"] = functools.partial(Pool, spec.id, {})
    kwargs = {"disable_env_checker": True, **settings.kwargs}
    source = _from_factory(functools.partial(gym.make, spec, **kwargs), settings, faster, settings.max_steps)
    is_altered = settings.kwargs or settings.max_steps or settings.wrappers
    return source if is_altered else dataclasses.replace(source, solved_at=spec.reward_threshold)


def _from_object(env: Any, settings: EnvSettings) -> Source:
    if isinstance(env, gym.vector.VectorEnv):
        _refuse(settings, "a ready vector environment", "kwargs")
        return _from_vector(env, settings)
    if isinstance(env, gym.Env):
        raise UsageError("Training needs many copies of the environment. Pass a factory, such as lambda: MyEnv().")
    if callable(env):
        return _from_factory(functools.partial(env, **settings.kwargs), settings, {}, settings.max_steps)
    if hasattr(env, "step_env"):
        return _from_compiled(jax_suites.adapt(env, settings.kwargs), settings)
    if isinstance(env, Environment):
        _refuse(settings, "a ready JAX environment", "kwargs")
        return _from_compiled(env, settings)
    raise UsageError(
        f"A {type(env).__name__} is not an environment. Pass an id, a factory, a Gymnasium vector environment or "
        "an intrigue.envs.Environment."
    )


def _from_factory(
    factory: Callable[[], Any], settings: EnvSettings, faster: dict[Backend, Opener], time_limit: int | None = None
) -> Source:
    wrappers = [functools.partial(gym.wrappers.TimeLimit, max_episode_steps=time_limit)] if time_limit else []
    wrappers += map(find_wrapper, settings.wrappers)  # type: ignore[arg-type]

    def wrap(env: Any) -> gym.Env:
        return functools.reduce(lambda env, wrapper: wrapper(env), wrappers, env)

    made = factory()
    if isinstance(made, gym.vector.VectorEnv):
        return _from_vector(made, settings)
    if isinstance(made, Environment):
        return _from_compiled(made, settings)
    if not isinstance(made, gym.Env):
        raise UsageError(f"The factory returned a {type(made).__name__}. Make it return a gymnasium.Env.")
    with contextlib.closing(wrap(made)) as probe:
        _refuse_running_statistics(probe)
        obs = probe.reset(seed=0)[0] if probe.has_wrapper_attr("agent_view_size") else None
        spec = _read_spec(probe.observation_space, probe.action_space, settings, obs)
    in_process: Opener = functools.partial(Copies, lambda: wrap(factory()))

    def in_workers(copies: int, fields: Sequence[Field], info_keys: Sequence[str]) -> HostEnv:
        return Workers(lambda share: in_process(share, fields, info_keys), copies, settings.workers)

    openers = {} if settings.wrappers or settings.workers else dict(faster)
    openers["gymnasium"] = in_workers if settings.workers else in_process
    settings = _settle(settings, spec, list(openers))
    return Source(settings, spec, openers[settings.backend or "gymnasium"], in_process)


def _from_atari(spec: Any, game: dict[str, Any], settings: EnvSettings) -> Source:
    has_address = game["game"] in atari.ROOM_ADDRESSES
    faster: dict[Backend, Opener] = {}
    if atari.suits_vector_backends(game, settings):
        if not installed("envpool") or atari.pool_task(game) in require("envpool", "envpool").list_all_envs():
            faster["envpool"] = functools.partial(atari.open_pool, game)
        # ale-py's vector environment does not show the console's RAM, where the room is.
        if not (settings.atari.rooms and has_address):
            faster["ale"] = functools.partial(atari.open_ale, game)
    frame_skip = settings.kwargs.get("frameskip", atari.FRAME_SKIP)
    settings = dataclasses.replace(settings, frame_stack=settings.frame_stack or 4)
    source = _from_factory(functools.partial(atari.make_single, spec, game, frame_skip), settings, faster)
    return dataclasses.replace(source, is_atari=True, has_rooms=has_address and source.settings.backend != "ale")


def _from_vector(env: Any, settings: EnvSettings) -> Source:
    _refuse(settings, "a ready vector environment", "wrappers", "workers", "max_steps")
    if settings.copies not in (None, env.num_envs):
        raise UsageError(f"env.copies is {settings.copies}, but the vector environment has {env.num_envs}. Match them.")
    inner = env.unwrapped
    is_minigrid = "agent_view_size" in getattr(inner, "config", ()) or (
        isinstance(inner, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
        and inner.call("has_wrapper_attr", "agent_view_size")[0]
    )
    obs = env.reset()[0] if is_minigrid else None
    spec = _read_spec(env.single_observation_space, env.single_action_space, settings, obs)
    settings = _settle(dataclasses.replace(settings, copies=env.num_envs), spec, ["gymnasium"])
    return Source(settings, spec, lambda _, fields, info_keys: Vector(env, fields, info_keys), is_shared=True)


def _from_pool(task: str, settings: EnvSettings) -> Source:
    _refuse(settings, "EnvPool's own tasks", "wrappers", "workers")
    kwargs = dict(settings.kwargs)
    probe = make_pool(task, kwargs, copies=1, seed=0)
    if settings.max_steps:
        kwargs["max_episode_steps"] = min(settings.max_steps, probe.config["max_episode_steps"])
    obs = probe.reset()[0] if "agent_view_size" in probe.config else None
    spec = _read_spec(probe.observation_space, probe.action_space, settings, obs)
    probe.close()
    return Source(_settle(settings, spec, ["envpool"]), spec, functools.partial(Pool, task, kwargs))


def _from_compiled(env: Environment, settings: EnvSettings) -> Source:
    _refuse(settings, "a JAX environment", "wrappers", "workers")
    suggested = env.read_as | dict.fromkeys(env.one_hot if settings.compact else (), "one_hot")
    if settings.noisy_tv:  # it needs a picture to appear in, and an index is none
        suggested = {name: "vector" if how == "one_hot" else how for name, how in suggested.items()}
    own_reading = dataclasses.replace(settings, read_as={**suggested, **settings.read_as})
    spec = _read_spec(env.observation_space, env.action_space, own_reading, None)
    source = Source(_settle(settings, spec, ["jax"]), spec, compiled=env)
    jax.eval_shape(source.vectorized(1).reset, jax.random.key(0))  # traces a step too, so faults show up front
    return source


def _read_spec(observations: gym.Space, actions: gym.Space, settings: EnvSettings, minigrid_obs: Any) -> Spec:
    options = {"ignore": settings.ignore, "read_as": settings.read_as, "frames": settings.frame_stack or 1}
    spec = read_spec(observations, actions, minigrid_obs=minigrid_obs, **options)
    return with_remote(spec, is_minigrid=minigrid_obs is not None) if settings.noisy_tv else spec


def _settle(settings: EnvSettings, spec: Spec, backends: list[Backend]) -> EnvSettings:
    """Fill in what the user left open. `backends` are those that can serve this environment, fastest first."""
    backend = settings.backend or next(name for name in backends if name != "envpool" or installed(name))
    if backend not in backends:
        raise UsageError(
            f"The {backend} backend cannot serve {settings.id} with these settings. "
            f"Set env.backend to {' or '.join(backends)}."
        )
    if backend == "envpool":
        require("envpool", "envpool")
    copies = settings.copies or (32 if spec.has_large_image else 64)
    return dataclasses.replace(settings, backend=backend, copies=copies, frame_stack=settings.frame_stack or 1)


def _refuse_running_statistics(env: gym.Env) -> None:
    """Each copy, evaluation and resume would start the statistics anew, and a saved policy would lack them."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, NormalizeObservation | NormalizeReward) and env.update_running_mean:
            raise UsageError(
                f"{type(env).__name__} keeps statistics that a run cannot save, so evaluations would be wrong. "
                "Remove it: Intrigue normalises observations and returns itself."
            )
        env = env.env


def _refuse(settings: EnvSettings, kind: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise UsageError(f"env.{name} does not apply to {kind}. Leave it out.")
