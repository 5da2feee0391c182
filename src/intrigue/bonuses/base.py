"""The protocol of bonuses, and the arithmetic on them."""

import abc
import dataclasses
import functools
import math
import numbers
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from intrigue.bonuses.statistics import Statistics
from intrigue.core.errors import UsageError
from intrigue.core.options import Count, Options
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec
from intrigue.nets.features import Embedding


@dataclasses.dataclass(frozen=True, kw_only=True)
class Showing(Options):
    """The arguments of `SOFE`."""

    ellipsoid: Literal["diagonal", "matrix"] = "diagonal"
    window: Count | None = None
    """The side of the square of a count map that is shown; by default all of it."""


class Bonus(abc.ABC):
    """Immutable settings with pure JAX methods. Only `step` is required.

    `state` is shared by all environment copies; `memory` belongs to one. For each rollout the order is `prepare`,
    `embed`, then step by step `begin`, `record` and `step`, and at last `update`.
    """

    def init(self, key: Array, spec: Spec) -> tuple[Any, Any]:
        """The first state, and one copy's first memory."""
        return None, None

    def prepare(self, state: Any, batch: Batch) -> Any:
        """Update input statistics before a rollout is scored. Warm-up calls nothing else."""
        return state

    def embed(self, state: Any, obs: Obs) -> Any:
        """The heavy work, on a batch of observations. The results become each transition's `features`."""
        return None

    def begin(self, state: Any, memory: Any, obs: Obs, features: Any) -> Any:
        """One copy's memory as an episode starts at `obs`."""
        return memory

    def record(self, state: Any, transitions: Transition, mask: Array) -> Any:
        """Fold one step of all copies into the state, before any of them is scored."""
        return state

    @abc.abstractmethod
    def step(self, state: Any, memory: Any, transition: Transition) -> tuple[Any, Array]:
        """One copy's next memory, and the bonus for arriving at `transition.next_obs`."""

    def update(self, state: Any, batch: Batch, key: Array) -> tuple[Any, dict[str, Array]]:
        """Learn from a rollout that has been scored. Returns the state and any scalars to log."""
        return state, {}

    def embedding(self, state: Any) -> Embedding | None:
        """The encoder that `agent.encoder_from` takes from a built-in bonus, if it has one."""
        return None

    def statistics(self, spec: Spec, showing: Showing) -> Statistics | None:
        """What `SOFE` shows of this bonus, if anything determines its payments."""
        return None

    def __add__(self, other: "Bonus") -> "Bonus":
        return Sum.of(self, other) if isinstance(other, Bonus) else NotImplemented

    def __mul__(self, other: "Bonus | float") -> "Bonus":
        if isinstance(other, Bonus):
            return Product.of(self, other)
        return Scaled((self,), float(other)) if isinstance(other, numbers.Real) else NotImplemented

    def __rmul__(self, factor: float) -> "Bonus":
        return self * factor


@dataclasses.dataclass(frozen=True)
class NoBonus(Bonus):
    """No bonus: the control."""

    def step(self, state: Any, memory: Any, transition: Transition) -> tuple[Any, Array]:
        return memory, jnp.zeros(())


class Combination(Bonus):
    """Runs several bonuses side by side. Its state, memory and features are tuples with an entry for each."""

    @property
    @abc.abstractmethod
    def parts(self) -> tuple[Bonus, ...]: ...

    @abc.abstractmethod
    def combine(self, rewards: tuple[Array, ...], transition: Transition) -> Array: ...

    def init(self, key: Array, spec: Spec) -> tuple[Any, Any]:
        return _unzip([part.init(jax.random.fold_in(key, i), spec) for i, part in enumerate(self.parts)])

    def prepare(self, state: Any, batch: Batch) -> Any:
        return tuple(part.prepare(state[i], batch) for i, part in enumerate(self.parts))

    def embed(self, state: Any, obs: Obs) -> Any:
        return tuple(part.embed(state[i], obs) for i, part in enumerate(self.parts))

    def begin(self, state: Any, memory: Any, obs: Obs, features: Any) -> Any:
        return tuple(part.begin(state[i], memory[i], obs, features[i]) for i, part in enumerate(self.parts))

    def record(self, state: Any, transitions: Transition, mask: Array) -> Any:
        return tuple(part.record(state[i], _share(transitions, i), mask) for i, part in enumerate(self.parts))

    def step(self, state: Any, memory: Any, transition: Transition) -> tuple[Any, Array]:
        results = [part.step(state[i], memory[i], _share(transition, i)) for i, part in enumerate(self.parts)]
        memory, rewards = _unzip(results)
        return memory, self.combine(rewards, transition)

    def update(self, state: Any, batch: Batch, key: Array) -> tuple[Any, dict[str, Array]]:
        states, metrics = [], {}
        for i, part in enumerate(self.parts):
            own = batch.with_features(batch.rollout.features[i])
            updated, logged = part.update(state[i], own, jax.random.fold_in(key, i))
            states.append(updated)
            metrics |= {f"{name}_{i}" if name in metrics else name: value for name, value in logged.items()}
        return tuple(states), metrics

    def embedding(self, state: Any) -> Embedding | None:
        return next(filter(None, (part.embedding(state[i]) for i, part in enumerate(self.parts))), None)


@dataclasses.dataclass(frozen=True)
class Arithmetic(Combination):
    """Operands keep their own units, and only the result is scaled."""

    operands: tuple[Bonus, ...]

    @property
    def parts(self) -> tuple[Bonus, ...]:
        return self.operands

    @classmethod
    def of(cls, *bonuses: Bonus) -> Bonus:
        return cls(tuple(part for bonus in bonuses for part in (bonus.parts if isinstance(bonus, cls) else [bonus])))


class Sum(Arithmetic):
    """`a + b`."""

    def combine(self, rewards: tuple[Array, ...], transition: Transition) -> Array:
        return functools.reduce(jnp.add, rewards)


class Product(Arithmetic):
    """`a * b`."""

    def combine(self, rewards: tuple[Array, ...], transition: Transition) -> Array:
        return functools.reduce(jnp.multiply, rewards)


@dataclasses.dataclass(frozen=True)
class Scaled(Arithmetic):
    """`0.1 * a`, to weigh a part of a sum."""

    factor: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.factor):
            raise UsageError(f"A bonus cannot be multiplied by {self.factor}. Use a finite number.")

    def combine(self, rewards: tuple[Array, ...], transition: Transition) -> Array:
        return self.factor * rewards[0]


def _share(transition: Transition, index: int) -> Transition:
    return transition._replace(features=transition.features[index], next_features=transition.next_features[index])


def _unzip(pairs: list[tuple[Any, Any]]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    return tuple(first for first, _ in pairs), tuple(second for _, second in pairs)
