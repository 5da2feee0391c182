"""Every setting of a run, as one checked and immutable tree."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from intrigue.agents import AGENTS, PPO, Agent
from intrigue.agents.decoupled import Decoupled
from intrigue.core.errors import UsageError, unknown
from intrigue.core.options import Count, Fraction, Options, PositiveSteps, Schedule, Steps, build
from intrigue.core.spec import Spec
from intrigue.envs.settings import EnvSettings

Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]
Finite = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]

EXPLORER_ONLY = {"name", *(field.name for field in dataclasses.fields(Agent)), "epsilon", "optimism"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewardSettings(Options):
    extrinsic: Schedule = 1.0
    intrinsic: Schedule = 0.05
    extrinsic_discount: Fraction = 0.99
    intrinsic_discount: Fraction = 0.99
    extrinsic_episodic: bool = True
    intrinsic_episodic: bool = True
    clip: bool = False
    time_limit_is_terminal: bool = False
    warm_up: Steps = 0

    @staticmethod
    def defaults(spec: Spec) -> dict[str, Any]:
        """In grids and games novelty never runs out, so an episodic bonus would pay the agent for not finishing."""
        return {"intrinsic_episodic": False} if spec.has_symbolic_grid or spec.has_large_image else {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalSettings(Options):
    every: Steps = 0
    episodes: Count = 100
    greedy: bool = False
    max_steps: PositiveSteps = 100_000
    solved_at: Finite | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckpointSettings(Options):
    every: PositiveSteps = 100_000
    keep: Count = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogSettings(Options):
    every: PositiveSteps = 8192
    info_keys: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Options):
    bonus: str = "auto"
    steps: PositiveSteps = 1_000_000
    seed: Seed = 0
    until_return: Finite | None = None
    init_from: str | None = None
    env: EnvSettings = dataclasses.field(default_factory=EnvSettings)
    agent: Agent = dataclasses.field(default_factory=PPO)
    exploiter: Agent | None = None
    """The settings of the agent that `agent.exploiter` names."""
    reward: RewardSettings = dataclasses.field(default_factory=RewardSettings)
    eval: EvalSettings = dataclasses.field(default_factory=EvalSettings)
    checkpoint: CheckpointSettings = dataclasses.field(default_factory=CheckpointSettings)
    log: LogSettings = dataclasses.field(default_factory=LogSettings)

    @property
    def target(self) -> float | None:
        """The mean return that counts as solving the task."""
        return self.eval.solved_at if self.until_return is None else self.until_return

    @property
    def policy(self) -> Agent:
        """The agent that is evaluated and saved."""
        return self.exploiter or self.agent

    @property
    def trained(self) -> Agent:
        if self.exploiter is None:
            return self.agent
        return Decoupled(rollout=self.agent.rollout, explorer=self.agent, learner=self.exploiter)

    @staticmethod
    def from_table(table: Mapping[str, Any]) -> "Settings":
        agent = table.get("agent", {})
        if not isinstance(agent, Mapping):
            raise UsageError(f"agent is a group of settings and cannot be {agent!r}. Set agent.name.")
        name = str(agent.get("name", "ppo"))
        if name not in AGENTS:
            raise unknown("agent", name, AGENTS)
        options = {key: value for key, value in agent.items() if key != "name"}
        built = build(AGENTS[name], options, "agent.")
        return build(Settings, {**table, "agent": built, "exploiter": _exploiter(built, table.get("exploiter"))})

    def to_table(self) -> dict[str, Any]:
        """The inverse of `from_table`. TOML has no null, so settings that are None are left out."""
        table = dataclasses.asdict(self, dict_factory=lambda items: {k: v for k, v in items if v is not None})
        if self.exploiter is not None:
            table["exploiter"] = {key: value for key, value in table["exploiter"].items() if key not in EXPLORER_ONLY}
        return {**table, "agent": {"name": agent_name(self.agent), **table["agent"]}}


def _exploiter(explorer: Agent, table: Any) -> Agent | None:
    if table is not None and (explorer.exploiter is None or not isinstance(table, Mapping)):
        raise UsageError("exploiter is the group of an exploiter's settings. Name that agent in agent.exploiter.")
    if explorer.exploiter is None:
        return None
    for key in EXPLORER_ONLY & (table or {}).keys():
        raise UsageError(f"exploiter.{key} does not apply: an exploiter only follows the agent. Leave it out.")
    return build(AGENTS[explorer.exploiter], {**(table or {}), "rollout": explorer.rollout}, "exploiter.")


def agent_name(agent: Agent) -> str:
    for name, cls in AGENTS.items():
        if type(agent) is cls:
            return name
    raise UsageError(
        f"{agent!r} is not an agent. Pass a name, or one of: {', '.join(c.__name__ for c in AGENTS.values())}."
    )
