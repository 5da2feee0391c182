"""From a maze's id and settings to the environment, and what a run keeps of a maze file."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from intrigue.core.errors import UsageError, unknown
from intrigue.core.options import checked
from intrigue.envs.maze import Maze
from intrigue.envs.maze_layout import Layout, parse_layout, read_layout
from intrigue.envs.settings import EnvSettings

log = logging.getLogger("intrigue")

FILE_PREFIX = "maze:"
OPTIONS = "horizon", "goal"


def make_maze(layout: str | Layout, kwargs: dict[str, Any]) -> Maze:
    for name in kwargs:
        if name not in OPTIONS:
            raise unknown("setting", f"env.kwargs.{name}", (f"env.kwargs.{option}" for option in OPTIONS))
    return Maze(layout, **kwargs)


def open_maze_file(settings: EnvSettings) -> tuple[Maze, EnvSettings]:
    """The settings come back with the layout in them, and from then on the file is not needed."""
    path, options = settings.id.removeprefix(FILE_PREFIX), dict(settings.kwargs)
    if not path:
        raise UsageError("maze: names no file. Put its path after the colon, as in maze:my_maze.txt.")
    if (stored := options.pop("layout", None)) is None:
        layout = read_layout(path)
    else:
        layout = parse_layout("\n".join(checked("env.kwargs.layout", stored, list[str])), "env.kwargs.layout")
        if _has_changed(path, layout):
            log.warning(
                "%s differs from the layout stored in env.kwargs.layout, and the stored one is used. "
                "To use the file as it is now, give it another name.",
                path,
            )
    maze = make_maze(layout, options)
    return maze, dataclasses.replace(settings, kwargs={**options, "layout": list(layout.rows)})


def without_stored_layout(settings: EnvSettings) -> EnvSettings:
    """A stored layout belongs to the file that `settings.id` names, and to no other environment."""
    if not settings.id.startswith(FILE_PREFIX):
        return settings
    return dataclasses.replace(settings, kwargs={k: v for k, v in settings.kwargs.items() if k != "layout"})


def _has_changed(path: str, stored: Layout) -> bool:
    try:
        is_there = Path(path).expanduser().is_file()  # opening a pipe again would wait for ever
    except (OSError, RuntimeError):
        return False
    try:
        return is_there and read_layout(path).rows != stored.rows
    except UsageError:
        return True
