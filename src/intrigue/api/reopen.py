"""Makes a stored run's environment and bonus again, without running any code that the run names."""

import dataclasses
import shlex
from collections.abc import Sequence
from typing import Any

from intrigue.bonuses import Bonus, NoBonus, parse
from intrigue.bonuses.expression import describe, resolve
from intrigue.core.errors import UsageError
from intrigue.core.spec import Spec
from intrigue.envs.registry import installed, is_library_wrapper
from intrigue.envs.source import Source, is_users_own, locate
from intrigue.runs.folder import Folder
from intrigue.training.learner import Learner


def reopen_env(folder: Folder, command: str, env: Any, wrappers: Sequence[str], backend: Any = None) -> Source:
    """`command` is what the user should repeat, without the environment, if more is needed of them."""
    stored = folder.settings.env
    own_wrappers = [text for text in stored.wrappers if not is_library_wrapper(text)]
    for text in wrappers:
        if text not in stored.wrappers:
            raise UsageError(f"This run did not use the wrapper {text!r}. Name only those in its env.wrappers.")
    if (env is None and is_users_own(stored.id)) or not set(own_wrappers) <= set(wrappers):
        raise _ask_again(folder, command, env, own_wrappers)
    env = stored.id if env is None else env
    if backend is None and env == stored.id and (stored.backend != "envpool" or installed("envpool")):
        backend = stored.backend
    # Evaluation takes a vector environment of any size; a resume finds a wrong size in the checkpoint's shapes.
    copies = getattr(env, "num_envs", stored.copies)
    source = locate(env, dataclasses.replace(stored, backend=backend, copies=copies))
    check_fit(folder, source.spec, source.settings.id)
    trained = folder.manifest.spec
    return dataclasses.replace(source, spec=Spec(trained.fields, source.spec.actions))


def check_fit(folder: Folder, spec: Spec, env_id: str) -> None:
    if spec.layout() != folder.manifest.spec.layout():
        raise UsageError(
            f"{folder.path} was trained on {folder.manifest.spec.layout()}, but {env_id} has {spec.layout()}. "
            "Use an environment with the same spaces."
        )


def is_users_bonus(text: str) -> bool:
    """Whether a stored bonus names a class of the user's, which it does in angle brackets outside any quotes."""
    return "<" in "".join(text.split("'")[::2])


def reopen_bonus(folder: Folder, bonus: Bonus | str | None) -> Bonus:
    stored = folder.settings.bonus
    if bonus is None and is_users_bonus(stored):
        raise UsageError(
            f"This run used your own bonus, {stored}, and a run holds no code. "
            f"Pass it again: intrigue.resume({str(folder.path)!r}, bonus=...)"
        )
    if bonus is None:
        return parse(stored)
    given = resolve(parse(bonus) if isinstance(bonus, str) else bonus, folder.manifest.spec)
    if describe(given) != stored:
        raise UsageError(f"This run used the bonus {stored}, not {describe(given)}. Pass the same one, or train anew.")
    return given


def policy_learner(folder: Folder, bonus: Bonus | None = None) -> Learner:
    """A learner whose policy has the run's shapes. Only SOFE makes those depend on a bonus of the user's own."""
    settings = folder.settings
    if not is_users_bonus(settings.bonus):
        bonus = parse(settings.bonus)
    elif "sofe(" not in settings.bonus:
        bonus = 0 * NoBonus()  # any bonus gives the same value heads
    elif bonus is None:
        raise UsageError(
            f"This run's policy was trained with your own bonus, {settings.bonus}, and a run holds no code. "
            f"Pass it again: intrigue.load({str(folder.path)!r}).policy(bonus=...), or .evaluate(bonus=...)"
        )
    else:
        bonus = reopen_bonus(folder, bonus)
    return Learner.of(settings, folder.manifest.spec, bonus)


def _ask_again(folder: Folder, command: str, env: Any, own_wrappers: list[str]) -> UsageError:
    stored, path = folder.settings.env.id, str(folder.path)
    if stored.startswith("<") and not isinstance(env, str):
        wrappers = f", wrappers={own_wrappers!r}" if own_wrappers else ""
        again = f"intrigue.{command.split()[0]}({path!r}, env=...{wrappers}), with the {stored[1:-1]} that it used"
    else:
        name, *options = shlex.split(command)
        options += ["--env", env if isinstance(env, str) else stored] if env or is_users_own(stored) else []
        options += [word for text in own_wrappers for word in ("--wrapper", text)]
        again = shlex.join(["intrigue", name, path, *options])
    return UsageError(
        f"This run used your own code, which Intrigue runs only when you name it. If you trust it: {again}"
    )
