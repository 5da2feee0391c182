"""`train` and `resume`."""

import dataclasses
import logging
import shlex
import signal
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from intrigue.agents import Agent
from intrigue.api.reopen import check_fit, reopen_bonus, reopen_env
from intrigue.api.run import PathLike, Run
from intrigue.bonuses import Bonus, parse
from intrigue.bonuses.expression import describe, resolve
from intrigue.core.errors import RunError, UsageError
from intrigue.envs.source import Source, locate
from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.runs.layers import Table, merge, read_assignments, read_config, read_preset
from intrigue.runs.settings import Settings, agent_name
from intrigue.training.learner import MODEL_PREFIX, Learner
from intrigue.training.progress import Progress
from intrigue.training.session import Callback, Session

log = logging.getLogger("intrigue")

ATARI_DEFAULTS = {"steps": 10_000_000, "reward": {"clip": True}, "eval": {"episodes": 32}}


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
    set: Mapping[str, Any] | Iterable[str] = (),
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Train an exploring agent on an id, a factory, a Gymnasium vector environment or a JAX environment.

    Later settings win: defaults, `preset`, `config`, the other arguments, `set`. `callback` gets each metrics row.
    """
    flags = {
        "bonus": bonus,
        "agent": _agent_table(agent),
        "steps": steps,
        "until_return": until_return,
        "init_from": None if init_from is None else str(Path(init_from)),
        "seed": seed,
    }
    table = merge(
        read_preset(preset) if preset else {},
        read_config(config) if config else {},
        {name: value for name, value in flags.items() if value is not None},
        read_assignments(set),
    )
    chosen = _as_bonus(table.pop("bonus", "auto"))
    asked = Settings.from_table(table)  # checked before the environment, which may be slow to start
    if out is not None:
        Folder.check_free(Path(out))
    origin = None if asked.init_from is None else Folder(asked.init_from)
    if origin is not None:
        table = merge(_inherited(origin), table, {"init_from": str(origin.path.resolve())})
    source = locate(env, Settings.from_table(table).env)
    chosen = resolve(chosen, source.spec)
    defaults = {"agent": asked.agent.defaults(source.spec), "reward": asked.reward.defaults(source.spec)}
    defaults = merge(defaults, ATARI_DEFAULTS if source.is_atari else {})
    settings = dataclasses.replace(
        Settings.from_table(merge(defaults, table)), env=source.settings, bonus=describe(chosen)
    )
    learner = Learner(source.spec, settings.agent, chosen, settings.reward, source.copies)
    jax.eval_shape(learner.init, jax.random.key(0))  # settings that do not fit the spaces fail before a folder is made
    initial = None if origin is None else _initial_weights(origin, settings, source)
    folder = Folder.create(None if out is None else Path(out), settings, source.spec, source.is_atari, initial)
    with folder.locked():
        return _run_session(folder, source, learner, env, callback, progress)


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
        learner = Learner(source.spec, settings.agent, reopen_bonus(folder, bonus), settings.reward, source.copies)
        settings = dataclasses.replace(settings, env=source.settings)
        if settings != folder.settings:
            folder.write_settings(settings)
        return _run_session(folder, source, learner, env, callback, progress)


def _run_session(
    folder: Folder, source: Source, learner: Learner, env: Any, callback: Callback | None, progress: bool
) -> Run:
    described = describe(learner.bonus, defaults=False), source.copies, source.settings.backend, folder.path
    log.info("Training on %s with the bonus %s: %d copies on %s, in %s", source.settings.id, *described)
    try:
        stopped_by = Session(folder, source, learner, callback).run(progress)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "out of memory" not in str(error).lower():
            raise
        raise RunError(
            f"Out of memory ({str(error).splitlines()[0]}). Lower env.copies, agent.rollout or the bonus's slots."
        ) from error
    run = Run(folder.path, env, source.settings.wrappers)
    if stopped_by is not None:
        raise Interrupted(run) if stopped_by == signal.SIGINT else Terminated(run)
    return run


def _as_bonus(bonus: Any) -> Bonus:
    if not isinstance(bonus, Bonus | str):
        raise UsageError(f"{bonus!r} is not a bonus. Pass text such as 'rnd', or an instance of a Bonus subclass.")
    return parse(bonus) if isinstance(bonus, str) else bonus


def _agent_table(agent: Agent | str | None) -> Table | None:
    if agent is None or isinstance(agent, str):
        return None if agent is None else {"name": agent}
    return {"name": agent_name(agent), **agent.given()}


def _inherited(origin: Folder) -> Table:
    """The settings that give another run's policy its shape."""
    table = origin.settings.to_table()
    shape = {"agent": ("name", *origin.settings.agent.architecture), "env": ("frame_stack", "ignore", "read_as")}
    return {group: {key: table[group][key] for key in keys if key in table[group]} for group, keys in shape.items()}


def _initial_weights(origin: Folder, settings: Settings, source: Source) -> checkpoints.Tensors:
    check_fit(origin, source.spec, source.settings.id)
    for name in settings.agent.architecture:
        if (theirs := getattr(origin.settings.agent, name)) != getattr(settings.agent, name):
            raise UsageError(f"The policy of {origin.path} has agent.{name} = {theirs}. Use that, or leave it unset.")
    return checkpoints.load(origin.latest(), MODEL_PREFIX)
