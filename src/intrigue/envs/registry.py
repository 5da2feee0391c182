"""Finds Gymnasium environments and wrappers by name."""

import ast
import contextlib
import functools
import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from intrigue.core.errors import UsageError, require, unknown
from intrigue.envs.host import blame_environment
from intrigue.envs.maze_built_in import BUILT_IN

OWN_IDS = "intrigue/DeepSea-30", *(f"intrigue/{name}" for name in BUILT_IN)
SUITES = {"MiniGrid-": ("minigrid", "minigrid"), "BabyAI-": ("minigrid", "minigrid"), "ALE/": ("ale_py", "atari")}
"""For an id's prefix, the module that registers it and the extra that installs that."""

_WRAPPER = re.compile(r"([\w.]+[.:]\w+)(\(.*\))?", re.DOTALL)
_LIBRARY_WRAPPER = re.compile(r"(gymnasium|minigrid)\.wrappers[.:](?!RecordVideo)\w+(\(.*\))?", re.DOTALL)


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def register_installed_suites() -> None:
    for module, _ in SUITES.values():
        with contextlib.suppress(ImportError):
            importlib.import_module(module)


def find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        _search_current_folder()
        with blame_environment(f"importing {module!r}", UsageError):
            if not all(part.isidentifier() for part in module.split(".")) or not installed(module.split(".")[0]):
                raise UsageError(f"There is no module {module!r}. Put it in the current folder, or install it.")
            importlib.import_module(module)
    for prefix, suite in SUITES.items():
        if name.startswith(prefix) and name not in gym.registry:
            require(*suite)
    if name not in gym.registry:
        register_installed_suites()
    if name not in gym.registry:
        hint = "See `intrigue list envs`, or write MODULE:ID to import the module that registers it"
        raise unknown("environment", name, [*gym.registry, *OWN_IDS], hint)
    return gym.registry[name]


def is_library_wrapper(text: str) -> bool:
    """Whether a stored run may apply this wrapper without being given it again."""
    return bool(_LIBRARY_WRAPPER.fullmatch(text))


def find_wrapper(text: str) -> Callable[[gym.Env], gym.Env]:
    """Read `module.Name` or `module:Name`, with optional keyword arguments in brackets."""
    try:
        name, arguments = _WRAPPER.fullmatch(text).groups("()")  # type: ignore[union-attr]
        call = ast.parse(f"wrap{arguments}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError(text)
        kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (AttributeError, SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise UsageError(f"Cannot read the wrapper {text!r}. Write module.Name or module.Name(key=value).") from None
    _search_current_folder()
    try:
        wrapper = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Cannot find the wrapper {name!r} ({error}). Check its name in env.wrappers.") from error
    if is_library_wrapper(text) and not (isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper)):
        raise UsageError(f"{name} is not a Gymnasium wrapper. Check its name in env.wrappers.")
    return functools.partial(wrapper, **kwargs)


def _search_current_folder() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
