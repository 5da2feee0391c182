"""The protocol of what feeds the learner."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

from intrigue.training.learner import LearnerState


class Played(NamedTuple):
    """What the episode statistics need of a rollout, as [steps, copies]."""

    reward: Any
    ended: Any
    valid: Any
    info: dict[str, Any]
    position: Any


Iteration = tuple[LearnerState, Played, dict[str, Any]]


class Driver(abc.ABC):
    env_state: Any = None
    """The environments' state, where a checkpoint can hold it."""
    stride = 1
    """The most rollouts that one call of `iterate` takes."""

    @abc.abstractmethod
    def restart(self, seed: int) -> None:
        """Start a new episode in every copy."""

    @abc.abstractmethod
    def compile(self, state: LearnerState, warming_up: bool) -> None:
        """Get ready for that kind of iteration. It follows a `restart`."""

    @abc.abstractmethod
    def iterate(self, state: LearnerState, steps: int, seeds: Sequence[int], warming_up: bool) -> Iteration:
        """For each seed, play a rollout and learn from it. `state` is used up, and the metrics are the last one's."""

    def close(self) -> None:  # noqa: B027
        """Release the environments."""
