"""Reward streams and their advantages. Arrays are [steps, copies]."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from intrigue.core.rollout import Transition


class Stream(NamedTuple):
    """One reward, with its own value estimate."""

    rewards: Array
    weight: Array
    """How much the stream's advantage counts at each step."""
    discount: float
    episodic: bool
    """Whether the return stops at an episode's end, or runs on into the next episode."""
    rescore: Callable[[Transition], Array] | None = None
    """What a batch of earlier transitions would be paid now, if that can be told from them alone."""


def advantages(
    stream: Stream,
    values: Array,
    final_values: Array,
    terminated: Array,
    truncated: Array,
    valid: Array,
    gae_lambda: float,
) -> Array:
    """Generalised advantage estimates.

    `values` has one more step than the rest. `final_values` is the value of an episode's last observation, and is
    read only where a time limit cut the episode short. Steps that are not `valid` are passed over.
    """

    def backward(later: tuple[Array, Array], step: tuple[Any, ...]) -> tuple[tuple[Array, Array], Array]:
        reward, value, final_value, terminated, truncated, valid = step
        next_value, next_advantage = later
        if stream.episodic:
            next_value = jnp.where(terminated, 0, jnp.where(truncated, final_value, next_value))
            next_advantage = jnp.where(terminated | truncated, 0, next_advantage)
        advantage = reward + stream.discount * (next_value + gae_lambda * next_advantage) - value
        carried = jnp.where(valid, value, later[0]), jnp.where(valid, advantage, later[1])
        return carried, jnp.where(valid, advantage, 0)

    steps = (stream.rewards, values[:-1], final_values, terminated, truncated, valid)
    return lax.scan(backward, (values[-1], jnp.zeros_like(values[-1])), steps, reverse=True)[1]
