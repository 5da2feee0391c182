"""Trains and scores trials, in whichever process it is given them."""

import contextlib
import dataclasses
import logging
import pickle
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import jax
import msgspec

from intrigue.api.run import load_actor
from intrigue.api.setup import Setup, set_up
from intrigue.core.devices import mesh_for
from intrigue.core.errors import RunError, UsageError
from intrigue.runs.files import write_whole
from intrigue.runs.folder import Folder
from intrigue.runs.layers import Table, differing_keys
from intrigue.runs.logs import read_rows
from intrigue.sweeps.folder import Trial, Verdict
from intrigue.training.evaluation import play
from intrigue.training.programs import Programs
from intrigue.training.progress import Progress
from intrigue.training.recording import record_episode
from intrigue.training.session import Session
from intrigue.training.signals import abandon_if
from intrigue.training.visits import stored_visits

log = logging.getLogger("intrigue")

LONG_EPISODE = 1000


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to set an arm up again in another process."""

    env: Any
    table: Table
    registration: Any = None
    """For an id that the user's script registered, which a new process has not run."""

    def set_up(self) -> Setup:
        if self.registration is not None:
            gym.registry.setdefault(self.env, self.registration)
        return set_up(self.env, self.table)


@dataclasses.dataclass(frozen=True)
class Job:
    """Seeds of one arm."""

    recipe: Recipe | bytes
    """Pickled, for another process."""
    folder: Path
    seeds: tuple[int, ...]
    recorded_seed: int
    width: int
    """How many cores it can keep busy."""

    @property
    def trials(self) -> list[Trial]:
        return [Trial(self.folder, seed) for seed in self.seeds]

    def set_up(self) -> Setup:
        return (pickle.loads(self.recipe) if isinstance(self.recipe, bytes) else self.recipe).set_up()


class Trainer:
    """Keeps the last arm's compiled programs for its further seeds."""

    def __init__(self) -> None:
        self._recipe: Recipe | bytes | None = None

    def perform(self, job: Job, cores: int, signals: list[int]) -> None:
        """Give each trial a verdict, unless a signal comes first."""
        # On a CPU, threads that share one program beat one program that is vectorised over the seeds.
        threads = min(cores, len(job.seeds))
        try:
            self._prepare(job)
        except Exception as error:
            for trial in job.trials:
                trial.conclude(_failure(error))
            return

        def attempt(trial: Trial) -> None:
            try:
                abandon_if(signals)
                verdict = Verdict("ok", self._run(trial, trial.seed == job.recorded_seed, signals))
            except (Exception, KeyboardInterrupt) as error:
                if signals:
                    return
                verdict = _failure(error)
            trial.conclude(verdict)

        with ThreadPoolExecutor(threads) as pool:
            list((map if threads == 1 else pool.map)(attempt, job.trials))

    def _prepare(self, job: Job) -> None:
        if not (job.recipe is self._recipe or (isinstance(job.recipe, bytes) and job.recipe == self._recipe)):
            self._setup = job.set_up()
            devices = jax.local_devices()[: 1 if job.width > 1 and self._setup.source.compiled else None]
            self._programs, self._recipe = Programs(mesh_for(self._setup.source.copies, devices)), job.recipe

    def _run(self, trial: Trial, is_recorded: bool, signals: list[int]) -> dict[str, float]:
        setup, folder = self._setup, self._open(trial)
        source, evaluation = setup.source, setup.settings.eval
        with folder.locked():
            if not Progress.of(folder).is_finished(folder.settings):
                Session(folder, source, setup.learner, self._programs).run(signals, times_start_up=False)
            abandon_if(signals)
            if not Progress.of(folder).episodes.count and folder.settings.steps // source.copies >= LONG_EPISODE:
                log.warning("No episode ended in %s, so evaluating it may be slow. Set env.max_steps.", trial.run)
            actor = load_actor(folder, setup.learner, evaluation.greedy, trial.seed)
            copies = min(evaluation.episodes, source.copies)
            with self._programs.first_alone("evaluation"), contextlib.closing(source.open(copies)) as env:
                scores = play(env, actor, evaluation.episodes, trial.seed, evaluation.max_steps, signals=signals)
            if is_recorded:
                try:
                    write_whole(
                        trial.episode, msgspec.json.encode(record_episode(folder, source, setup.learner, actor))
                    )
                except Exception as error:  # the score is worth more than the picture
                    log.warning("%s gets no episode in the report. %s", trial.run, _failure(error).error)
            return {"final_return": scores.mean_return, **training_metrics(folder)}

    def _open(self, trial: Trial) -> Folder:
        if not trial.is_started:
            shutil.rmtree(trial.run, ignore_errors=True)  # at most a copy from a cluster that was cut short
            return self._setup.create_folder(trial.run, trial.seed)
        folder, planned = Folder(trial.run), dataclasses.replace(self._setup.settings, seed=trial.seed)
        keys = differing_keys([folder.settings.to_table(), planned.to_table()])
        if keys := [key for key in keys if key != "agent.encoder_from"]:  # in a study, each seed has its own
            raise UsageError(f"{trial.run} differs from its plan in {', '.join(keys)}. Move it away to start afresh.")
        return folder


def training_metrics(folder: Folder) -> dict[str, float]:
    """What a run's own files say about it. A figure that does not apply is left out."""
    progress = Progress.of(folder)
    solved = progress.steps_to_solve(folder.settings)
    rows, settings = read_rows(folder), folder.settings
    # Evaluations that a high training return prompted would raise the average.
    batch = (settings.env.copies or 1) * settings.agent.rollout
    scheduled = [row for row in rows if settings.eval.every and row["steps"] % settings.eval.every < batch]
    metrics = {
        "training_return": progress.episodes.mean(),
        "time_at_tv": _average(rows, "time_at_tv"),
        "average_eval_return": _average(scheduled, "eval_return"),
        "solved": None if folder.settings.target is None else solved is not None,
        "steps_to_solve": solved,
        "rooms": len(progress.episodes.rooms) or None,
        "cells": len(stored_visits(folder)) or None,
    }
    metrics |= {name: progress.episodes.mean(name) for name in progress.episodes.recent if name.startswith("info/")}
    return {name: float(value) for name, value in metrics.items() if value is not None}


def _average(rows: list[dict[str, Any]], key: str) -> float | None:
    values = [row[key] for row in rows if row.get(key) is not None]
    return statistics.fmean(values) if values else None


def _failure(error: BaseException) -> Verdict:
    is_worded = isinstance(error, UsageError | RunError)
    return Verdict("failed", error=str(error) if is_worded else f"{type(error).__name__}: {error}")
