"""The protocol of agents."""

import abc
import dataclasses
from typing import Any, ClassVar, Literal, NamedTuple, Self

from jax import Array

from intrigue.core.options import Count, Options
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch
from intrigue.core.spec import Obs, Spec
from intrigue.nets.features import Blueprint, Embedding


class AgentState(NamedTuple):
    model: Any
    """All that acting needs. A saved policy, and `--init-from`, take this alone."""
    optimizer: Any
    guide: Any = None
    """What acting in training needs besides the model."""
    replay: Any = None


class Plan(NamedTuple):
    """What an agent will be trained on."""

    streams: tuple[str, ...]
    copies: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Agent(Options, abc.ABC):
    """Immutable settings with pure methods. Every array has one row per environment copy."""

    rollout: Count = 64
    """Steps of each copy between updates."""
    encoder_from: str | None = None
    freeze_encoder: bool = False
    encoder: Blueprint | None = None
    """The shape of the encoder from another run. It is filled in, so that this run opens without that one."""
    exploiter: Literal["a2c", "ppo", "dqn"] | None = None
    """Another agent, which learns the task alone from this one's steps and becomes the run's policy."""

    explores_apart: ClassVar[bool] = False
    """Whether training episodes may score far below the policy that is evaluated."""
    architecture: ClassVar[tuple[str, ...]] = ()
    """The settings that a run inherits along with another's policy."""

    def __new__(cls, **given: Any) -> Self:
        agent = super().__new__(cls)
        object.__setattr__(agent, "_given", given)
        return agent

    def given(self) -> dict[str, Any]:
        """The arguments that it was made with. The others may still follow a preset or the spaces."""
        return self.__dict__["_given"]

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        """The settings that suit these spaces, where they differ from the class's own."""
        return {}

    @property
    def rescores(self) -> bool:
        """Whether `update` would use a stream's `rescore`."""
        return False

    @abc.abstractmethod
    def init(self, key: Array, spec: Spec, plan: Plan) -> AgentState:
        """A new agent that estimates the values of the plan's reward streams."""

    def embedding(self, model: Any) -> Embedding | None:
        """The encoder that the policy reads observations with."""
        return None

    def with_embedding(self, model: Any, embedding: Embedding) -> Any:
        """The model with these weights in its `encoder`."""
        return model

    @abc.abstractmethod
    def initial_carry(self, copies: int) -> Any:
        """What the agent remembers within an episode, before any."""

    @abc.abstractmethod
    def act(self, model: Any, carry: Any, obs: Obs, first: Array, noise: Array | None) -> tuple[Any, Array, Any]:
        """The next carry, the action, and whatever `update` needs of this step.

        `noise` is uniform in [0, 1) and shaped like the actions. Without it the action is greedy.
        """

    def explore(
        self, model: Any, guide: Any, carry: Any, obs: Obs, first: Array, noise: Array | None
    ) -> tuple[Any, Array, Any]:
        """`act`, in training. For an exploiter's sake, what it keeps of the step has the action's `log_prob`."""
        return self.act(model, carry, obs, first, noise)

    def watch(self, model: Any, carry: Any, obs: Obs, first: Array, log_prob: Array) -> tuple[Any, Any]:
        """The next carry, and what `update` needs of a step that another agent took with this log-probability."""
        return carry, None

    @abc.abstractmethod
    def update(
        self,
        state: AgentState,
        carry: Any,
        batch: Batch,
        extras: Any,
        streams: dict[str, Stream],
        steps: Array,
        key: Array,
    ) -> tuple[AgentState, dict[str, Array]]:
        """Learn from a rollout that began after `steps` steps and ended with `carry`."""
