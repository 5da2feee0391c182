"""A replay buffer that holds each observation once, and each frame of a stack once."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.core.chunks import fold_rows, take, where_rows
from intrigue.core.rollout import Batch, Transition
from intrigue.core.spec import Obs, Spec, newest

STEP, TERMINATED, TRUNCATED, FIRST = (np.uint8(1 << bit) for bit in range(4))


class Replay(NamedTuple):
    """A ring for each copy, end to end. A slot holds an observation and, if it has the flag STEP, the step from it.

    So the slot after a step is always its true arrival: an episode's last observation, and the newest one, have
    slots without a step.
    """

    observations: Obs
    flags: Array
    action: Array
    reward: Array
    paid: dict[str, Array]
    """What each stream paid at the time."""
    newest: Array
    """For each copy, the place in its ring of the observation that it will act on next."""
    older: Array
    """For each copy, how many slots before that one hold something."""

    @staticmethod
    def empty(spec: Spec, capacity: int, copies: int, streams: tuple[str, ...]) -> "Replay":
        slots = math.ceil(capacity / copies) * copies
        return Replay(
            {field.name: jnp.zeros((slots, *field.shape), field.dtype) for field in (*spec.fields, *spec.views)},
            jnp.zeros(slots, jnp.uint8),
            jnp.zeros((slots, spec.actions.size), int if spec.actions.discrete else float),
            jnp.zeros(slots),
            {name: jnp.zeros(slots) for name in streams},
            jnp.zeros(copies, int),
            jnp.zeros(copies, int),
        )

    @property
    def ring(self) -> int:
        return len(self.flags) // len(self.newest)

    def after(self, slots: Array, steps: Any) -> Array:
        """The slots so many places further round their rings."""
        return slots - slots % self.ring + (slots % self.ring + steps + self.ring) % self.ring

    def has(self, slots: Array, flag: Any) -> Array:
        return take(self.flags, slots) & flag != 0

    def add(self, spec: Spec, batch: Batch, paid: dict[str, Array], kept: Array | None = None) -> "Replay":
        """Store a rollout, or only the steps where `kept` holds. Frame stacks need all of them."""
        rollout, copies = batch.rollout, len(self.newest)
        replaced, nowhere = rollout.replaced.reshape(-1, copies), len(self.flags)
        current = self.ring * jnp.arange(copies) + self.newest
        is_arrival = self.has(self.after(current, -1), STEP)
        # After a restart, the newest observation must stay as the arrival of the step before it.
        skipped = rollout.first[0] & is_arrival
        kept = jnp.ones_like(replaced) if kept is None else kept
        stored = kept | jnp.concatenate([(is_arrival & ~skipped)[None], (kept & ~replaced)[:-1]])
        has_end = (kept & replaced).reshape(-1)
        places = jnp.concatenate([skipped[None], stored.astype(int) + (kept & replaced)]).cumsum(0)
        slots = jnp.where(jnp.pad(stored, ((0, 1), (0, 0)), constant_values=True), self.after(current, places), nowhere)
        slots, fields = slots.reshape(-1), (*spec.fields, *spec.views)
        steps = slots[: rollout.size]
        ends = jnp.where(has_end, self.after(steps, 1), nowhere)

        def store(observations: Obs, slots: Array, obs: Obs) -> Obs:
            return {name: observations[name].at[slots].set(x, mode="drop") for name, x in newest(fields, obs).items()}

        def store_ends(observations: Obs, rows: Array) -> Obs:
            arrivals = take(rollout.observations, take(batch.arrival_rows, rows))
            return store(observations, ends.at[rows].get(mode="fill", fill_value=nowhere), arrivals)

        observations = store(
            self.observations, slots, {name: x[: len(slots)] for name, x in rollout.observations.items()}
        )
        flags = STEP * (rollout.mask & kept) + TERMINATED * rollout.terminated + TRUNCATED * rollout.truncated
        flags = jnp.pad(flags, ((0, 1), (0, 0))) + FIRST * rollout.first
        return Replay(
            fold_rows(store_ends, observations, has_end, copies),
            self.flags.at[slots].set(flags.reshape(-1), mode="drop").at[ends].set(0, mode="drop"),
            self.action.at[steps].set(rollout.action.reshape(rollout.size, -1), mode="drop"),
            self.reward.at[steps].set(rollout.reward.reshape(-1), mode="drop"),
            {name: stored.at[steps].set(paid[name].reshape(-1), mode="drop") for name, stored in self.paid.items()},
            slots[-copies:] % self.ring,
            # The oldest slots are only the earlier frames of others.
            jnp.minimum(self.older + places[-1], self.ring - spec.fields[0].frames),
        )

    def sample(self, bits: Array) -> Array:
        """A slot for each pair of random words, along the first axis. A few hold no step."""
        copy = (bits[0] % len(self.newest)).astype(int)
        age = 1 + (bits[1] % jnp.maximum(self.older[copy], 1).astype(jnp.uint32)).astype(int)
        return self.after(copy * self.ring + self.newest[copy], -age)

    def obs(self, spec: Spec, slots: Array) -> Obs:
        obs, frames = take(self.observations, slots), spec.fields[0].frames
        if frames == 1:
            return obs
        stack = self.after(slots[:, None], jnp.arange(1 - frames, 1))
        starts = self.has(stack, FIRST)
        is_same_episode = starts.cumsum(1) == starts.sum(1, keepdims=True)
        for field in spec.fields:
            values = take(self.observations[field.name], stack)
            obs[field.name] = where_rows(is_same_episode, values, jnp.zeros_like(values))
        return obs

    def transitions(self, spec: Spec, slots: Array) -> Transition:
        action, reward = take((self.action, self.reward), slots)
        ends = self.has(slots, TERMINATED), self.has(slots, TRUNCATED)
        return Transition(
            self.obs(spec, slots), action, reward, self.obs(spec, self.after(slots, 1)), *ends, None, None
        )
