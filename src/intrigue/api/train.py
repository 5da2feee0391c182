"""`train` and `resume`."""

import dataclasses
import logging
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from intrigue.agents import Agent
from intrigue.api.reopen import reopen_bonus, reopen_env
from intrigue.api.run import PathLike, Run
from intrigue.api.setup import Assignments, agent_table, layered, set_up
from intrigue.bonuses import Bonus
from intrigue.bonuses.expression import describe
from intrigue.core.devices import mesh_for
from intrigue.core.errors import UsageError
from intrigue.envs.source import Source
from intrigue.runs.folder import Folder
from intrigue.training import signals
from intrigue.training.learner import Learner
from intrigue.training.programs import Programs
from intrigue.training.progress import Progress
from intrigue.training.session import Callback, Session

log = logging.getLogger("intrigue")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the run, and it can be resumed."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"{run.path} can be resumed")
        self.run = run


class Terminated(SystemExit):
    """SIGTERM stopped the run, and it can be resumed."""

    def __init__(self, run: Run) -> None:
        super().__init__(128 + signal.SIGTERM)
        self.run = run


def train(
    env: Any,
    *,
    bonus: Bonus | str | None = None,
    agent: Agent | str | None = None,
    steps: int | float | str | None = None,
    until_return: float | None = None,
    init_from: PathLike | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    set: Assignments = (),
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Train an exploring agent on an id, a factory, a Gymnasium vector environment or a JAX environment.

    Later settings win: defaults, `preset`, `config`, the other arguments, `set`. `callback` gets each metrics row.
    """
    flags = {"bonus": bonus, "agent": agent_table(agent), "steps": steps, "until_return": until_return, "seed": seed}
    table = layered(preset, config, flags | {"init_from": None if init_from is None else str(Path(init_from))}, set)
    if out is not None:
        Folder.check_free(Path(out))
    setup = set_up(env, table)
    folder = setup.create_folder(None if out is None else Path(out), setup.settings.seed)
    with folder.locked():
        return _run_session(folder, setup.source, setup.learner, env, callback, progress)


def resume(
    run: PathLike,
    *,
    steps: int | float | str | None = None,
    env: Any = None,
    wrappers: Sequence[str] = (),
    bonus: Bonus | str | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Continue a run from its newest checkpoint. `steps` is the new total.

    A run holds no code, so an environment, wrappers or a bonus of the user's own must be passed again.
    """
    with Folder(run).locked():
        folder = Folder(run)
        done, settings = Progress.of(folder), folder.settings
        if steps is not None:
            settings = dataclasses.replace(settings, steps=steps)
        if done.solved and settings.steps != folder.settings.steps:
            settings = dataclasses.replace(settings, until_return=None)
        if done.is_finished(settings):
            log.info(
                "%s is finished, at %d steps. Give a new total of steps to train it further.", folder.path, done.steps
            )
            return Run(run, env, wrappers)
        command = shlex.join(["resume", *([] if steps is None else ["--steps", str(steps)])])
        source = reopen_env(folder, command, env, wrappers)
        if source.copies != settings.env.copies:
            raise UsageError(f"This run used {settings.env.copies} copies, not {source.copies}. Pass as many again.")
        learner = Learner.of(settings, source.spec, reopen_bonus(folder, bonus))
        settings = dataclasses.replace(settings, env=source.settings)
        if settings != folder.settings:
            folder.write_settings(settings)
        return _run_session(folder, source, learner, env, callback, progress)


def _run_session(
    folder: Folder, source: Source, learner: Learner, env: Any, callback: Callback | None, progress: bool
) -> Run:
    described = describe(learner.bonus, defaults=False), source.copies, source.settings.backend, folder.path
    log.info("Training on %s with the bonus %s: %d copies on %s, in %s", source.settings.id, *described)
    programs = Programs(mesh_for(source.copies, jax.local_devices()))
    with signals.deferred() as received:
        Session(folder, source, learner, programs, callback).run(received, progress)
    run = Run(folder.path, env, source.settings.wrappers, learner.bonus)
    if received:
        raise Interrupted(run) if received[0] == signal.SIGINT else Terminated(run)
    return run
