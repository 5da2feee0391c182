"""From an environment and settings as the user gave them, to all that training needs."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from intrigue.agents import AGENTS, Agent, Random
from intrigue.api.reopen import check_fit, policy_learner
from intrigue.api.run import PathLike
from intrigue.api.transfer import check_encoder_fit, load_embedding
from intrigue.bonuses import Bonus, parse
from intrigue.bonuses.expression import describe, resolve
from intrigue.core.errors import UsageError
from intrigue.core.options import checked
from intrigue.envs.source import Source, locate
from intrigue.nets.features import Blueprint
from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.runs.layers import Table, merge, read_assignments, read_config, read_preset
from intrigue.runs.settings import EXPLORER_ONLY, Settings, agent_name
from intrigue.training.footprint import check_footprint
from intrigue.training.learner import MODEL_PREFIX, Learner

Assignments = Mapping[str, Any] | Iterable[str]

ATARI_DEFAULTS = {"steps": 10_000_000, "reward": {"clip": True}, "eval": {"episodes": 32}}


@dataclasses.dataclass(frozen=True)
class Setup:
    settings: Settings
    source: Source
    learner: Learner
    initial: checkpoints.Tensors | None

    def create_folder(self, path: Path | None, seed: int) -> Folder:
        if self.settings.agent.encoder is not None and self.initial is None:
            raise UsageError("agent.encoder is only a shape. Name the run that has its weights in agent.encoder_from.")
        settings = dataclasses.replace(self.settings, seed=seed)
        return Folder.create(path, settings, self.source.spec, self.source.is_atari, self.initial)

    def with_encoder_from(self, origin: Folder) -> "Setup":
        embedding = load_embedding(origin)
        setup = self.shaped_for(blueprint := embedding.blueprint())
        check_encoder_fit(origin, blueprint.keys, self.source.spec, self.settings.env.id)
        agent = dataclasses.replace(setup.settings.agent, encoder_from=str(origin.path.resolve()))
        settings = dataclasses.replace(setup.settings, agent=agent)
        return dataclasses.replace(setup, settings=settings, initial=checkpoints.flatten(embedding))

    def shaped_for(self, blueprint: Blueprint) -> "Setup":
        agent = dataclasses.replace(self.settings.agent, encoder=blueprint)
        learner = dataclasses.replace(self.learner, agent=agent)
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, agent=agent), learner=learner)


def layered(preset: str | None, config: PathLike | None, flags: Table, assignments: Assignments) -> Table:
    """One table, in which later layers win. Flags that are None were not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    return over_preset(
        preset, overlaid(read_config(config) if config else {}, merge(given, read_assignments(assignments)))
    )


def over_preset(preset: str | None, table: Table) -> Table:
    return overlaid(read_preset(preset) if preset else {}, table)


def overlaid(base: Table, table: Table) -> Table:
    """Where the table names another agent than the base's, that agent takes those of the settings that it has."""
    name = table["agent"].get("name") if isinstance(table.get("agent"), Mapping) else None
    if isinstance(base.get("agent"), Mapping) and str(name) in AGENTS:
        foreign = set().union(*map(_settings_of, AGENTS.values())) - _settings_of(AGENTS[str(name)])
        base = {**base, "agent": {key: value for key, value in base["agent"].items() if key not in foreign}}
    return merge(base, table)


def _settings_of(agent: type[Agent]) -> set[str]:
    return {field.name for field in dataclasses.fields(agent)}


def agent_table(agent: Agent | str | None) -> Table | None:
    if agent is None or isinstance(agent, str):
        return None if agent is None else {"name": agent}
    return {"name": agent_name(agent), **agent.given()}


def as_bonus(bonus: Any) -> Bonus:
    if not isinstance(bonus, Bonus | str):
        raise UsageError(f"{bonus!r} is not a bonus. Pass text such as 'rnd', or an instance of a Bonus subclass.")
    return parse(bonus) if isinstance(bonus, str) else bonus


def set_up(env: Any, table: Table, located: dict[str, Source] | None = None, lent: Blueprint | None = None) -> Setup:
    """Fill in every default, and refuse whatever does not fit. The table's bonus may be an object.

    `located` remembers sources between calls for the same `env`, since it may be slow to start. `lent` is the shape
    of an encoder that a run will supply later.
    """
    table, located = dict(table), {} if located is None else located
    chosen = as_bonus(table.pop("bonus", "auto"))
    origin = None if (path := checked("init_from", table.get("init_from"), str | None)) is None else Folder(path)
    if origin is not None:
        table = merge(overlaid(_inherited(origin), table), {"init_from": str(origin.path.resolve())})
    asked = Settings.from_table(table)  # checked before the environment
    lender = None if asked.agent.encoder_from is None else Folder(asked.agent.encoder_from)
    if lender is not None:
        if origin is not None or isinstance(asked.agent, Random):
            raise UsageError("agent.encoder_from needs a new agent that learns. Leave out init_from or random.")
        table = merge({"env": {"frame_stack": lender.settings.env.frame_stack}}, table)
    env_settings = Settings.from_table(table).env
    source = located[repr(env_settings)] = located.get(repr(env_settings)) or locate(env, env_settings)
    chosen = resolve(chosen, source.spec)
    defaults = {"agent": asked.agent.defaults(source.spec), "reward": asked.reward.defaults(source.spec)}
    if asked.exploiter is not None:
        own = asked.exploiter.defaults(source.spec)
        defaults["exploiter"] = {key: value for key, value in own.items() if key not in EXPLORER_ONLY}
    defaults = merge(defaults, ATARI_DEFAULTS if source.is_atari else {})
    settings = dataclasses.replace(
        Settings.from_table(merge(defaults, table)), env=source.settings, bonus=describe(chosen)
    )
    learner = Learner.of(settings, source.spec, chosen)
    if not (learner.streams or isinstance(settings.agent, Random)):
        raise UsageError("There is no reward to learn from. Raise reward.extrinsic, or use a bonus with some weight.")
    if settings.exploiter is not None:
        _check_decoupled(settings, learner, is_borrowing=bool(origin or lender or lent))
    setup = Setup(settings, source, learner, None if origin is None else _initial_weights(origin, settings, learner))
    setup = setup if lent is None else setup.shaped_for(lent)
    setup = setup if lender is None else setup.with_encoder_from(lender)
    if settings.agent.freeze_encoder and setup.settings.agent.encoder is None:
        raise UsageError("agent.freeze_encoder has no encoder to freeze. Name a run in agent.encoder_from.")
    check_footprint(setup.learner)  # settings that do not fit the spaces also fail here
    return setup


def _check_decoupled(settings: Settings, learner: Learner, is_borrowing: bool) -> None:
    if isinstance(settings.agent, Random):
        raise UsageError("agent.exploiter needs an explorer that learns. Use the agent ppo, a2c or dqn.")
    if "extrinsic" not in learner.streams:
        raise UsageError("An exploiter learns from the task's reward alone. Raise reward.extrinsic above 0.")
    if is_borrowing:
        raise UsageError("agent.exploiter cannot start from init_from or agent.encoder_from. Leave one out.")


def _inherited(origin: Folder) -> Table:
    """The settings that give another run's policy its shape."""
    if isinstance(origin.settings.agent, Random):
        raise UsageError(f"{origin.path} is a random agent's, with no policy to start from. Name another run.")
    policy = origin.settings.policy
    table = dataclasses.replace(origin.settings, agent=policy, exploiter=None).to_table()
    shape: dict[str, Sequence[str]] = {
        "agent": ("name", *policy.architecture),
        "env": ("frame_stack", "ignore", "read_as", "compact", "noisy_tv"),
    }
    return {group: {key: table[group][key] for key in keys if key in table[group]} for group, keys in shape.items()}


def _viewed(learner: Learner) -> list[object]:
    return [shown.statistics for shown in learner.policy_observer.shown]


def _initial_weights(origin: Folder, settings: Settings, learner: Learner) -> checkpoints.Tensors:
    check_fit(origin, learner.spec, settings.env.id)
    policy = origin.settings.policy
    if settings.agent.architecture != policy.architecture:
        raise UsageError(f"The policy of {origin.path} is that of {agent_name(policy)}. Use that agent.")
    for name in policy.architecture:
        if (theirs := getattr(policy, name)) != getattr(settings.agent, name):
            raise UsageError(f"The policy of {origin.path} has agent.{name} = {theirs}. Use that, or leave it unset.")
    if _viewed(policy_learner(origin, learner.bonus)) != _viewed(learner):
        raise UsageError(
            f"The policy of {origin.path}, with the bonus {origin.settings.bonus}, reads other SOFE views than this "
            "one would. Give both runs the same sofe(...), or neither."
        )
    return checkpoints.load(origin.latest(), MODEL_PREFIX)
