"""The network of on-policy agents: a policy, and a value head for each reward stream."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from intrigue.agents.neural import read
from intrigue.core.moments import Moments
from intrigue.core.spec import Obs
from intrigue.nets.distributions import ActionHead, Categorical, Gaussian
from intrigue.nets.encoder import Encoder
from intrigue.nets.features import Features
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import GRU, Dense, side_by_side


class Torso(eqx.Module):
    encoder: Encoder
    core: GRU | None

    @property
    def size(self) -> int:
        return len(self.core.candidate) if self.core else self.encoder.size

    def __call__(self, carry: Array | None, inputs: dict[str, Array], first: Array) -> tuple[Array | None, Array]:
        features = self.encoder(inputs)
        if self.core is None or carry is None:
            return None, features
        carry, outputs = self.core(carry, features.reshape(*first.shape, -1), first)
        return carry, outputs.reshape(first.size, -1)


class ActorCritic(eqx.Module):
    """The actor reads the first torso and the critic the last, which may be the same one."""

    stem: Features | None
    """An encoder from another run, whose features the torsos read in place of the observation."""
    torsos: list[Torso]
    residuals: list[Dense]
    policy: ActionHead
    values: dict[str, Dense]

    @staticmethod
    def create(
        key: Array,
        stem: Features | None,
        torsos: list[Torso],
        policy: ActionHead,
        streams: Sequence[str],
        residual: bool,
    ) -> "ActorCritic":
        size = torsos[0].size
        keys = jax.random.split(key, 2 + len(streams))
        residuals = [Dense(key, size, size, gain=0.1) for key in keys[:2]] if residual else []
        values = {name: Dense(key, size, 1, gain=0.01) for name, key in zip(streams, keys[2:], strict=True)}
        return ActorCritic(stem, torsos, residuals, policy, values)

    def __call__(
        self, carry: list[Array | None], inputs: Inputs, obs: Obs, first: Array
    ) -> tuple[list[Array | None], Categorical | Gaussian, Array]:
        """`first` is [time, batch], and the rows of `obs` follow it. Values have a column per stream, by name."""
        seen = read(inputs, self.stem, obs)
        results = [torso(state, seen, first) for torso, state in zip(self.torsos, carry, strict=True)]
        actor, critic = results[0][1], results[-1][1]
        if self.residuals:
            actor, critic = (
                actor + jax.nn.relu(self.residuals[0](actor)),
                critic + jax.nn.relu(self.residuals[1](critic)),
            )
        return [state for state, _ in results], self.policy(actor), side_by_side(self.values)(critic)


class Model(NamedTuple):
    network: ActorCritic
    inputs: Inputs
    returns: dict[str, Moments]
    """The heads predict each stream's return standardised by these."""

    def return_units(self) -> tuple[Array, Array]:
        """The centre and scale of each stream. Small returns are never magnified: a sparse task starts with none."""
        moments = [moments for _, moments in sorted(self.returns.items())]
        return jnp.stack([m.mean for m in moments]), jnp.maximum(jnp.stack([m.deviation for m in moments]), 1)
