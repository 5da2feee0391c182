"""Everything that the page shows about one task."""

import dataclasses
import logging
from collections.abc import Iterator

from intrigue.api.reopen import reopen_bonus, reopen_env
from intrigue.api.run import load_actor
from intrigue.core.planes import plane_of
from intrigue.reports import figures, maps
from intrigue.reports.comparison import Comparison, Group
from intrigue.reports.curves import DRAWN, Curve, curves_of
from intrigue.reports.figures import Looks, Picture
from intrigue.reports.statistics import Summary
from intrigue.sweeps.folder import read_json
from intrigue.training.learner import Learner
from intrigue.training.recording import Recording, record_episode

log = logging.getLogger("intrigue")

CURVE_CAPTIONS = {
    ("mean_return", "steps"): ("curves-steps", "The mean return of the last 100 training episodes, against steps."),
    ("mean_return", "seconds"): ("curves-time", "The same against time, which depends on the machine and its load."),
    ("eval_return", "steps"): ("curves-evaluations", "The mean return of each evaluation during training."),
    ("info/coverage", "steps"): ("curves-coverage", "The share of the maze that a training episode visits."),
    ("rooms", "steps"): ("curves-rooms", "Distinct rooms entered since training began."),
    ("time_at_tv", "steps"): ("curves-tv", "The share of an episode's steps that went to the TV's remote."),
    ("forward_loss", "steps"): ("curves-forward-loss", "The forward model's error, in each method's own features."),
    ("inverse_loss", "steps"): ("curves-inverse-loss", "The inverse model's negative log-likelihood of the action."),
    ("inverse_accuracy", "steps"): ("curves-inverse-accuracy", "How often the inverse model names the action."),
}


@dataclasses.dataclass(frozen=True)
class Episode:
    method: str
    seed: int
    recording: Recording


@dataclasses.dataclass(frozen=True)
class Section:
    task: str
    summary: list[Summary]
    groups: list[Group]
    curves: list[Curve]
    pictures: list[Picture]
    episodes: list[Episode]


def sections_of(comparison: Comparison, summary: list[Summary]) -> list[Section]:
    tasks, looks, sections = comparison.by_task(), figures.looks_of(comparison), []
    for task in dict.fromkeys(row.task for row in summary):
        rows, groups = [row for row in summary if row.task == task], tasks.get(task, [])
        curves = [curve for group in groups for curve in curves_of(group)]
        pool = groups or comparison.groups
        scores = [[v for group in pool if group.method == row.method for v in group.values(row.metric)] for row in rows]
        with figures.styled():
            pictures = [*_curves(curves, looks), *_scores(rows, scores, groups, looks), *_maps(task, groups)]
        sections.append(Section(task, rows, groups, curves, pictures, list(filter(None, map(_episode, groups)))))
    return sections


def _curves(curves: list[Curve], looks: Looks) -> Iterator[Picture]:
    for kind in DRAWN:
        if chosen := [curve for curve in curves if (curve.metric, curve.against) == kind]:
            yield Picture.of(figures.plot_curves(chosen, looks), *CURVE_CAPTIONS[kind])


def _scores(rows: list[Summary], scores: list[list[float]], groups: list[Group], looks: Looks) -> Iterator[Picture]:
    if any(scores):
        caption = "The interquartile mean and its interval. Each dot is a seed."
        yield Picture.of(figures.plot_scores(rows, scores, looks), "scores", caption)
    targets = {group.target for group in groups}
    if any(scores) and len(targets) == 1 and None not in targets:
        caption = "Each dot is a seed, and the bar is the median. Triangles count the seeds that ran out of steps."
        yield Picture.of(figures.plot_steps_to_solve(rows, groups, looks), "steps-to-solve", caption)


def _maps(task: str, groups: list[Group]) -> Iterator[Picture]:
    if visits := maps.coverage(groups):
        plane = next((plane_of(folder.manifest.spec.fields) for group in groups for folder in group.folders), None)
        place = "the agent's cells" if plane is None else f"the agent's cells, or failing those the pair {plane.name!r}"
        caption = (
            f"Visits in training to {place}. Only rows and columns that some method entered are shown. Grey is never."
        )
        yield Picture.of(maps.plot_coverage(task, visits), "coverage", caption)
    if shares := maps.rooms_found(groups):
        figure = maps.plot_rooms(task, shares, "MontezumaRevenge" in groups[0].settings.env.id)
        yield Picture.of(figure, "rooms", "Rooms found during training. The more seeds found one, the darker it is.")


def _episode(group: Group) -> Episode | None:
    """From the lowest seed that has one, so that none is picked for its looks."""
    for result in group.finished:
        if result.episode:
            return Episode(group.method, result.seed, read_json(result.episode, Recording))
    if not group.finished or (folder := group.finished[0].folder) is None:
        return None
    try:
        source, settings = reopen_env(folder, "eval", None, ()), folder.settings
        learner = Learner.of(settings, source.spec, reopen_bonus(folder, None))
        actor = load_actor(folder, learner, settings.eval.greedy, settings.seed)
        recording = record_episode(folder, source, learner, actor)
    except Exception as error:  # the report is worth more than the picture
        log.info("%s gets no episode in the report. %s", folder.path, str(error).partition(". ")[0])
        return None
    return Episode(group.method, settings.seed, recording)
