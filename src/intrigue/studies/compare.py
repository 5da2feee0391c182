"""`compare`."""

import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from intrigue.agents import Agent
from intrigue.api.run import PathLike
from intrigue.api.setup import Assignments, agent_table, as_bonus, layered, overlaid
from intrigue.bonuses import Bonus
from intrigue.bonuses.base import NoBonus
from intrigue.bonuses.expression import describe
from intrigue.core.errors import UsageError
from intrigue.core.options import ever_positive
from intrigue.envs.source import name_of
from intrigue.reports.report import Results, conclude
from intrigue.runs.layers import Table, flattened, merge, read_assignments, read_sweep
from intrigue.runs.settings import Settings
from intrigue.sweeps.fingerprints import fingerprint
from intrigue.sweeps.folder import FACTORY, About
from intrigue.sweeps.labels import defines_task, labelled
from intrigue.sweeps.sweep import Entry, check_size, read_seeds, swept

CONTROL = "none"
BONUS_ONLY = frozenset({"intrinsic", "intrinsic_discount", "intrinsic_episodic", "warm_up"})
"""The reward settings that mean nothing to the control."""


def compare(
    env: Any,
    *,
    bonus: Bonus | str | Iterable[Bonus | str] | Mapping[str, Bonus | str] = (),
    agent: Agent | str | None = None,
    sweep: Mapping[str, Iterable[Any]] | Iterable[str] = (),
    seeds: int | Iterable[int] = 5,
    steps: int | float | str | None = None,
    solved_at: float | None = None,
    until_return: float | None = None,
    out: PathLike | None = None,
    ray: str | None = None,
    workers: int | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    set: Assignments = (),
    progress: bool = True,
) -> Results:
    """Train each bonus, and the control without one, on several seeds, and write a report.

    `bonus` may be a dictionary from names to bonuses. `sweep` crosses them with every combination of its values.
    Called again with the same `out`, it runs only the trials that are missing or failed.
    """
    flags = {"agent": agent_table(agent), "steps": steps, "until_return": until_return}
    flags["eval"] = None if solved_at is None else {"solved_at": solved_at}
    assignments, grid = read_assignments(set), read_sweep(sweep)
    if "bonus" in assignments or {"bonus", "seed"} & grid.keys():
        raise UsageError("Bonuses and seeds have flags of their own here. Use --bonus and --seeds.")
    table = merge(layered(preset, config, flags, ()), assignments)
    if "env.id" in grid:
        raise UsageError("env.id cannot be swept. Compare on each environment, then join them with `intrigue report`.")
    fallback = table.pop("bonus", "auto")
    bonuses = _named(bonus) or _named(fallback)
    # The exploiter's settings can only be read once the sweep has named it.
    common = {key: value for key, value in table.items() if key != "exploiter" or "agent.exploiter" not in grid}
    listed = read_seeds(seeds, first=Settings.from_table(common).seed)
    check_size(len(listed) * len(bonuses) * math.prod(map(len, grid.values())))
    about, path = (
        About(f"Bonuses on {name_of(env)}", conditions=_conditions(env, common)),
        None if out is None else Path(out),
    )
    with swept(about, crossed(env, bonuses, table, grid, listed), path, workers, ray, progress) as path:
        return conclude(path)


def _conditions(env: Any, table: Table) -> dict[str, str]:
    """The shared settings that are not defaults. A method's name does not show them."""
    given, defaults = (flattened(Settings.from_table(one).to_table()) for one in (table, {}))
    conditions = {key: str(value) for key, value in given.items() if value != defaults.get(key) and key != "seed"}
    return conditions if isinstance(env, str) else {**conditions, FACTORY: fingerprint(env)}


def _named(bonuses: Any) -> dict[str, Bonus]:
    if isinstance(bonuses, Mapping):
        named = {str(name): as_bonus(bonus) for name, bonus in bonuses.items()}
        if not isinstance(named.get(CONTROL, NoBonus()), NoBonus):
            raise UsageError(f"The name {CONTROL!r} is the control's. Give that bonus another.")
        return named
    named = {}
    for given in [bonuses] if isinstance(bonuses, str) or not isinstance(bonuses, Iterable) else bonuses:
        if (bonus := as_bonus(given)) not in named.values():
            name = given.strip() if isinstance(given, str) else describe(bonus, defaults=False)
            if name in named:
                raise UsageError(f"Two bonuses would both be called {name}. Pass a dictionary from names to bonuses.")
            named[name] = bonus
    return named


def crossed(
    env: Any, bonuses: dict[str, Bonus], table: Table, grid: dict[str, list[Any]], seeds: tuple[int, ...]
) -> list[Entry]:
    """The control and each bonus, with each combination of the swept values that makes a difference to it."""
    entries: dict[tuple[str, str], Entry] = {}
    for name, bonus in {CONTROL: None, **{n: b for n, b in bonuses.items() if not isinstance(b, NoBonus)}}.items():
        for values in itertools.product(*grid.values()):
            entry = _entry(env, name, bonus, table, dict(zip(grid, values, strict=True)), seeds)
            entries.setdefault((entry.task, entry.method), entry)
    return list(entries.values())


def _entry(
    env: Any, name: str, bonus: Bonus | None, table: Table, varied: dict[str, Any], seeds: tuple[int, ...]
) -> Entry:
    table = overlaid(table, read_assignments(varied))
    if bonus is None:
        # The control learns from the task's reward from its first step, whatever the bonuses are given.
        reward = {key: value for key, value in table.get("reward", {}).items() if key not in BONUS_ONLY}
        if not ever_positive(Settings.from_table(table).reward.extrinsic):
            reward["extrinsic"] = 1
        shown = {f"reward.{key}": value for key, value in reward.items()}
        varied = {key: shown.get(key, v) for key, v in varied.items() if key.removeprefix("reward.") not in BONUS_ONLY}
        table["reward"] = reward
    task = labelled(name_of(env), {key: value for key, value in varied.items() if defines_task(key)})
    method = labelled(name, {key: value for key, value in varied.items() if not defines_task(key)})
    return Entry(task, method, env, {**table, "bonus": bonus or CONTROL}, seeds)
