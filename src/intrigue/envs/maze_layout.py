"""Reads and checks a maze's layout, from text or from a file."""

import dataclasses
import re
from pathlib import Path

import numpy as np
from scipy import ndimage

from intrigue.core.errors import UsageError

MAX_SIDE = 256
MAX_BYTES = 2**20
LEGEND = "# for a wall, . or a space for a free cell, S for the start and G for a goal"

_LINE_END = re.compile(r"\r\n?|\n")  # str.splitlines knows more, and would number lines as no editor does


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """Masks are boolean and indexed by row, then column."""

    rows: tuple[str, ...]
    """The cleaned text: rows of one length, with . for every free cell."""
    walls: np.ndarray
    start: tuple[int, int]
    """Row, then column."""
    goals: np.ndarray
    reachable: np.ndarray
    """The cells that no walls cut off from the start, which is one of them."""


def read_layout(path: str) -> Layout:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read the maze {path}: {cause}. Give a text file, as in maze:my_maze.txt.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over 1 MiB. Give a maze of at most {MAX_SIDE}×{MAX_SIDE} cells.")
    try:
        return parse_layout(data.decode("utf-8-sig"), path)
    except UnicodeDecodeError as error:
        before = _LINE_END.split(error.object[: error.start].decode())
        place = f"line {len(before)}, column {len(before[-1]) + 1}"
        raise UsageError(f"{path}, {place}: this is not UTF-8. Save the file as UTF-8 text.") from None


def parse_layout(text: str, name: str = "The layout") -> Layout:
    """`name` is what messages call the text."""
    lines = _LINE_END.split(text)
    drawn = [index for index, line in enumerate(lines) if line.strip()]
    if not drawn:
        raise UsageError(f"{name} is empty. Draw a maze, with {LEGEND}.")
    lines, first = lines[drawn[0] : drawn[-1] + 1], drawn[0] + 1

    def place(row: int, column: int) -> str:
        return f"line {first + row}, column {column + 1}"

    for row, line in enumerate(lines):
        if not line:  # a free row, or a stray line break that would open the walls on either side
            raise UsageError(
                f"{name}, line {first + row}: an empty line inside the maze. Remove it, or fill it with dots."
            )
        if stray := re.search(r"[^#. SG]", line.rstrip()):
            raise UsageError(f"{name}, {place(row, stray.start())}: unknown character {stray[0]!r}. Use {LEGEND}.")
        if row == MAX_SIDE or len(line.rstrip()) > MAX_SIDE:
            raise UsageError(
                f"{name}, {place(row, 0 if row == MAX_SIDE else MAX_SIDE)}: the maze is larger than "
                f"{MAX_SIDE}×{MAX_SIDE} cells. Make it smaller."
            )
    # Editors add and remove trailing spaces unseen, so a short line must mean what it would with them.
    width = max(len(line.rstrip()) for line in lines)
    rows = tuple(line.rstrip().ljust(width).replace(" ", ".") for line in lines)
    cells = np.array([list(row) for row in rows])
    starts = np.argwhere(cells == "S").tolist()
    if not starts:
        span = f"lines {first} to {first + len(rows) - 1}" if len(rows) > 1 else f"line {first}"
        raise UsageError(f"{name}, {span}: the maze has no start. Mark one cell with S.")
    if len(starts) > 1:
        raise UsageError(f"{name}, {place(*starts[1])}: a second start, after {place(*starts[0])}. Keep one S.")
    walls, goals, start = cells == "#", cells == "G", (starts[0][0], starts[0][1])
    regions = np.zeros(walls.shape, int)
    ndimage.label(~walls, output=regions)
    reachable = regions == regions[start]
    if cut_off := np.argwhere(goals & ~reachable).tolist():
        raise UsageError(
            f"{name}, {place(*cut_off[0])}: this goal cannot be reached from the start. Open a wall, or remove the G."
        )
    return Layout(rows, walls, start, goals, reachable)
