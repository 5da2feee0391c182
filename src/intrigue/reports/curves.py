"""Learning curves, from the runs' metrics."""

import dataclasses
from typing import Any

import numpy as np

from intrigue.reports.comparison import Group
from intrigue.reports.statistics import Estimate, Series, curve
from intrigue.runs.folder import Folder
from intrigue.runs.logs import read_rows
from intrigue.training.progress import Progress

DRAWN = (
    ("mean_return", "steps"),
    ("mean_return", "seconds"),
    *((metric, "steps") for metric in ("eval_return", "info/coverage")),
    *((metric, "steps") for metric in ("rooms", "time_at_tv", "forward_loss", "inverse_loss", "inverse_accuracy")),
)
"""Each metric, and what it is drawn against."""


@dataclasses.dataclass(frozen=True)
class Curve:
    task: str
    method: str
    metric: str
    against: str
    x: np.ndarray
    y: Estimate


def curves_of(group: Group) -> list[Curve]:
    runs = [(_settled_rows(folder, group.settings.steps), _stopped_early(folder)) for folder in group.folders]
    curves = []
    for metric, against in DRAWN:
        if metric == "eval_return" and not group.settings.eval.every:  # only successes would have prompted any
            continue
        series = []
        for rows, stopped_early in runs:
            if points := [(row[against], row[metric]) for row in rows if row.get(metric) is not None]:
                series.append(Series(*np.array(points, float).T, stopped_early=stopped_early))
        if series:
            curves.append(Curve(group.task, group.method, metric, against, *curve(series)))
    return curves


def _settled_rows(folder: Folder, budget: int) -> list[dict[str, Any]]:
    """The first episodes to end are the lucky ones, so a curve starts once as many have ended as there are copies."""
    rows = read_rows(folder)
    rows = rows[: 1 + sum(row["steps"] < budget for row in rows)]  # a trial may have been resumed since its score
    return [row for row in rows if row.get("episodes", 0) >= folder.settings.env.copies] or rows[-1:]


def _stopped_early(folder: Folder) -> bool:
    return folder.settings.until_return is not None and Progress.of(folder).solved
