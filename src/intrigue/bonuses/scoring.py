"""Runs any bonus over all environment copies, and scales what it pays."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from intrigue.bonuses.base import Bonus
from intrigue.core.chunks import fill_rows, take, where_rows
from intrigue.core.errors import UsageError
from intrigue.core.moments import Moments
from intrigue.core.rollout import Batch, Transition


def embed_rollout(bonus: Bonus, state: Any, batch: Batch) -> Batch:
    """The batch with the bonus's features, computed once for each observation."""
    rollout = batch.rollout
    used = rollout.used_rows()

    def embed(rows: Array) -> Any:
        return bonus.embed(state, take(rollout.observations, rows))

    shapes = jax.eval_shape(embed, jnp.zeros(1, int))
    blank = jax.tree.map(lambda shape: jnp.zeros((len(used), *shape.shape[1:]), shape.dtype), shapes)
    return batch.with_features(fill_rows(blank, used, embed, rollout.observation_chunk))


def score_step(
    bonus: Bonus, state: Any, memory: Any, transitions: Transition, first: Array, valid: Array | None
) -> tuple[Any, Any, Array]:
    """Score one step of all copies. `first` marks steps that start an episode; one that is not `valid` pays 0."""

    def begin(memory: Any, transition: Transition, first: Array) -> Any:
        return where_rows(first, bonus.begin(state, memory, transition.obs, transition.features), memory)

    def step(memory: Any, transition: Transition, valid: Array | None) -> tuple[Any, Array]:
        advanced, reward = bonus.step(state, memory, transition)
        if jnp.shape(reward):
            raise UsageError(f"{type(bonus).__name__}.step must return one number, not shape {jnp.shape(reward)}.")
        reward = jnp.asarray(reward, jnp.float32)
        return (advanced, reward) if valid is None else where_rows(valid, (advanced, reward), (memory, jnp.zeros(())))

    memory = jax.vmap(begin)(memory, transitions, first)
    state = bonus.record(state, transitions, jnp.ones_like(first) if valid is None else valid)
    memory, rewards = jax.vmap(step)(memory, transitions, valid)
    return state, memory, rewards


def score_rollout(bonus: Bonus, state: Any, memory: Any, batch: Batch) -> tuple[Any, Any, Array]:
    """The raw bonus of every step of an embedded batch, as [steps, copies]."""
    rollout = batch.rollout

    def advance(carried: tuple[Any, Any], step: tuple[Any, ...]) -> tuple[tuple[Any, Any], Array]:
        indices, first, valid = step
        state, memory, rewards = score_step(bonus, *carried, batch.take(indices), first, valid)
        return (state, memory), rewards

    indices = jnp.arange(batch.size).reshape(rollout.reward.shape)
    (state, memory), rewards = lax.scan(advance, (state, memory), (indices, rollout.first[:-1], rollout.valid))
    return state, memory, rewards


def rescore(bonus: Bonus, state: Any, memory: Any, transitions: Transition) -> Array:
    """What a bonus whose memory is empty would pay for a batch of transitions now. It counts none of them."""
    features, next_features = (bonus.embed(state, obs) for obs in (transitions.obs, transitions.next_obs))
    transitions = transitions._replace(features=features, next_features=next_features)
    return jax.vmap(lambda one: jnp.asarray(bonus.step(state, memory, one)[1], jnp.float32))(transitions)


class Scale(NamedTuple):
    """Divides bonuses by the running deviation of F ← discount·F + bonus, summed through time in each copy."""

    sums: Array
    moments: Moments

    @staticmethod
    def empty(copies: int) -> "Scale":
        return Scale(jnp.zeros(copies), Moments.empty())

    def apply(self, bonuses: Array, valid: Array, discount: float) -> tuple["Scale", Array]:
        def add(sums: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            sums = jnp.where(step[1], discount * sums + step[0], sums)
            return sums, sums

        sums, history = lax.scan(add, self.sums, (bonuses, valid))
        moments = self.moments.update(history.reshape(-1), valid.reshape(-1))
        scale = Scale(sums, moments)
        return scale, bonuses / scale.unit

    @property
    def unit(self) -> Array:
        # With a single sum, or equal ones, the deviation is 0; the mean then gives the scale.
        unit = jnp.maximum(self.moments.deviation, 0.01 * jnp.abs(self.moments.mean))
        return jnp.where(unit > 0, unit, 1)
