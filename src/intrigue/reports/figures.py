"""Plots of curves and scores, and the look that all figures share."""

import contextlib
import dataclasses
import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatter, MaxNLocator

from intrigue.reports.comparison import Comparison, Group
from intrigue.reports.curves import Curve
from intrigue.reports.statistics import Summary
from intrigue.training.display import short

NAMES = {
    "eval_return": "Evaluation return",
    "average_eval_return": "Mean of all evaluations",
    "info/coverage": "Share of the maze in an episode",
    "mean_return": "Return in training",
    "training_return": "Return in the last 100 training episodes",
    "final_return": "Final return",
    "steps_to_solve": "Steps to solve",
    "rooms": "Rooms found",
    "time_at_tv": "Share of steps at the TV",
    "forward_loss": "Forward loss",
    "inverse_loss": "Inverse loss",
    "inverse_accuracy": "Inverse accuracy",
    "steps": "Steps",
    "seconds": "Seconds",
}
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"
"""Those of Okabe and Ito first, which stay apart under colour blindness."""
GREYS = "#555555", "#999999", "#000000"
DASHES = "-", "--", ":", "-."
WIDTH = 5.6
STYLE = {
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "text.parse_math": False,  # a dollar sign in a name is only that
    "svg.fonttype": "none",
    "svg.hashsalt": "intrigue",
    "savefig.dpi": 150,
}
Looks = dict[str, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    svg: bytes
    png: bytes
    is_wide: bool

    @staticmethod
    def of(figure: Figure, name: str, caption: str) -> "Picture":
        svg, png = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")  # the layout is most of the work, and is the same again
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return Picture(name, caption, svg.getvalue(), png.getvalue(), figure.get_figwidth() > WIDTH)


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's SVG uses the reader's own fonts
        yield


def looks_of(comparison: Comparison) -> Looks:
    """A method keeps its colour on every task. Controls are grey."""
    controls, others = (itertools.cycle(itertools.product(DASHES, colours)) for colours in (GREYS, COLOURS))
    supplies = {group.method: controls if group.is_control else others for group in comparison.groups}
    return {name: dict(zip(("linestyle", "color"), next(supply), strict=True)) for name, supply in supplies.items()}


def label(name: str, width: int = 34) -> str:
    """Wrapped, and free of the control characters that SVG cannot hold."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    return textwrap.fill(printable, width, max_lines=4, placeholder="…")


def plot_curves(curves: Sequence[Curve], looks: Looks) -> Figure:
    names = [label(curve.method, 40) for curve in curves]
    columns = max(min(60 // (6 + max(len(line) for name in names for line in name.split("\n"))), len(names)), 1)
    lines = -(-len(names) // columns) * max(name.count("\n") + 1 for name in names)
    figure = Figure((WIDTH, 3.3 + 0.19 * lines))
    axes, handles = figure.subplots(), []
    for curve in curves:
        handles += axes.plot(curve.x, curve.y.value, marker="o" if len(curve.x) == 1 else "", **looks[curve.method])
        if curve.y.low is not None:
            axes.fill_between(curve.x, curve.y.low, curve.y.high, color=looks[curve.method]["color"], alpha=0.18, lw=0)
    axes.set(title=label(curves[0].task, 60), xlabel=NAMES[curves[0].against], ylabel=NAMES[curves[0].metric])
    axes.set_xlim(left=0)
    axes.grid()
    if curves[0].against == "steps":
        _count_steps(axes)
    if curves[0].metric == "forward_loss":  # feature spaces differ in scale by orders of magnitude
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda loss, _: f"{loss:g}"))
        axes.yaxis.set_minor_formatter(LogFormatter())
    if curves[0].metric == "rooms":
        axes.set_ylim(0, axes.get_ylim()[1] + 1)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(handles, names, loc="outside lower center", ncols=columns)
    return figure


def plot_scores(rows: Sequence[Summary], scores: Sequence[Sequence[float]], looks: Looks) -> Figure:
    figure, axes = _one_row_each(rows, NAMES.get(rows[0].metric, rows[0].metric))
    for y, (row, values) in enumerate(zip(rows, scores, strict=True)):
        colour = looks[row.method]["color"]
        if row.low is not None:
            axes.barh(y, row.high - row.low, 0.6, row.low, color=colour, alpha=0.3)  # type: ignore[operator]
        if row.iqm is not None:
            axes.plot([row.iqm] * 2, [y - 0.3, y + 0.3], color=colour, lw=2.5, solid_capstyle="butt")
        axes.plot(values, [y] * len(values), "o", color=colour, ms=4, alpha=0.7)
    return figure


def plot_steps_to_solve(rows: Sequence[Summary], groups: Sequence[Group], looks: Looks) -> Figure:
    figure, axes = _one_row_each(rows, f"Steps to a return of {groups[0].target:g}")
    beyond = 1.05 * max(max([group.settings.steps, *group.values("steps_to_solve")]) for group in groups)
    for y, (row, group) in enumerate(zip(rows, groups, strict=True)):
        colour, steps = looks[row.method]["color"], group.values("steps_to_solve")
        axes.plot(steps, [y] * len(steps), "o", color=colour, ms=5, alpha=0.7)
        if row.median_steps_to_solve is not None:
            axes.plot([row.median_steps_to_solve] * 2, [y - 0.3, y + 0.3], color=colour, lw=2.5)
        if unsolved := len(group.values("solved")) - len(steps):
            axes.plot(beyond, y, ">", color=colour, mfc="none")
            place = {"xytext": (7, 0), "textcoords": "offset points", "va": "center", "fontsize": "small"}
            axes.annotate(f"×{unsolved}", (beyond, y), **place)
    axes.set_xlim(0, 1.1 * beyond)
    _count_steps(axes)
    return figure


def _one_row_each(rows: Sequence[Summary], measure: str) -> tuple[Figure, Any]:
    names = [label(row.method) for row in rows]
    figure = Figure((WIDTH, 1.2 + len(rows) * (0.2 + 0.16 * max(name.count("\n") + 1 for name in names))))
    axes = figure.subplots()
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlabel=measure, ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis="x")
    figure.suptitle(label(rows[0].task, 60), fontsize="medium")
    return figure, axes


def _count_steps(axes: Any) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda steps, _: short(steps)))
