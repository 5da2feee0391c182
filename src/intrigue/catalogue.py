"""What there is to choose from."""

import inspect
from collections.abc import Callable, Mapping

import gymnasium as gym

from intrigue.agents import AGENTS
from intrigue.bonuses import BONUSES
from intrigue.core.errors import unknown
from intrigue.envs.jax_suites import CRAFTAX_TASKS
from intrigue.envs.maze_built_in import BUILT_IN
from intrigue.envs.registry import register_installed_suites
from intrigue.runs.layers import presets
from intrigue.studies import STUDIES


def _summaries(classes: Mapping[str, type]) -> dict[str, str]:
    return {name: (inspect.getdoc(cls) or "").splitlines()[0].replace("`", "") for name, cls in classes.items()}


def _envs() -> dict[str, str]:
    register_installed_suites()
    return {
        "intrigue/DeepSea-N": "Built in and compiled; N from 1 to 256.",
        **{f"intrigue/{name}": "Built in and compiled; a 21×21 maze." for name in BUILT_IN},
        "maze:FILE": "Your own maze, compiled from a text file: # wall, . free, S start, G goal.",
        "MODULE:ID": "Your own Gymnasium environment, registered by a module that is installed or in this folder.",
        "gymnax/TASK": "Compiled; needs the gymnax extra.",
        **{f"craftax/{task}": "Compiled; needs the craftax extra." for task in CRAFTAX_TASKS},
        "envpool/TASK": "Any single-player EnvPool task; needs the envpool extra.",
        **{name: "" for name, spec in sorted(gym.registry.items()) if isinstance(spec.entry_point, str)},
    }


KINDS: dict[str, Callable[[], dict[str, str]]] = {
    "bonuses": lambda: _summaries(BONUSES),
    "agents": lambda: _summaries(AGENTS),
    "presets": lambda: {name: text.splitlines()[0].lstrip("# ") for name, text in sorted(presets().items())},
    "envs": _envs,
    "goals": dict,
    "studies": lambda: {name: study.question for name, study in STUDIES.items()},
}


def catalogue(kind: str | None = None) -> dict[str, dict[str, str]]:
    """`intrigue list`: for one kind or for all, each name with a line about it."""
    if kind is not None and kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    return {name: entries() for name, entries in KINDS.items() if kind in (None, name)}
