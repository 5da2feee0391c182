"""State-entropy maximisation, by surprise under a Gaussian."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from intrigue.bonuses.base import Bonus, Showing
from intrigue.bonuses.counts import Keys
from intrigue.bonuses.statistics import Statistics
from intrigue.core.moments import Moments
from intrigue.core.options import Options, Positive
from intrigue.core.rollout import Transition
from intrigue.core.spec import Field, Obs, Spec, newest, unstacked
from intrigue.nets.cells import thumbnails
from intrigue.nets.inputs import Inputs

FURTHEST = 10.0
"""In deviations. A value further from the mean counts as this far."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Density(Statistics):
    """A diagonal Gaussian over the episode's states, whose numbers are in units of the smallest deviation."""

    fields: tuple[Field, ...]
    floor: float

    def init(self) -> Moments:
        blank = {field.name: jax.ShapeDtypeStruct((1, *field.shape), field.dtype) for field in self.fields}
        return Moments.empty(jax.eval_shape(lambda obs: self.embed(None, obs), blank).shape[1:])

    def embed(self, shared: None, obs: Obs) -> Array:
        obs = newest(self.fields, obs)
        parts = [_numbers(field, obs[field.name]) for field in self.fields]
        return jnp.concatenate([part.reshape(len(part), -1) for part in parts], -1) / self.floor

    def add(self, own: Moments, features: Array) -> Moments:
        return own.update(features[None])

    def surprise(self, own: Moments, features: Array) -> Array:
        deviation = jnp.maximum(own.deviation, 1)
        return (
            jnp.log(deviation) + jnp.square(jnp.clip((features - own.mean) / deviation, -FURTHEST, FURTHEST)) / 2
        ).sum()

    def view(self, shared: None, own: Moments, features: Array) -> Array:
        spread = jnp.arcsinh(jnp.concatenate([own.mean - features, own.deviation]))
        return jnp.append(spread, jax.lax.rsqrt(jnp.maximum(own.seen, 1)))


def _numbers(field: Field, values: Array) -> Array:
    """Between 0 and 1, where there are bounds."""
    if len(field.one_hot) > 1:
        return jnp.stack(jnp.unravel_index(values, field.one_hot), -1) / np.array(field.one_hot)
    if field.kind != "vector":
        read = Inputs.create((field,), (), clip=1)({field.name: values})[field.name]
        return thumbnails(read) if field.is_large_image else read
    _, origin, width = field.extent()
    return (values - origin) / width


@dataclasses.dataclass(frozen=True, kw_only=True)
class SMax(Options, Bonus):
    """−log p(s′), where p is a diagonal Gaussian fitted to the episode's earlier states.

        Σ_i log(σ_i / floor) + (s′_i − μ_i)² / (2σ_i²),  with σ_i at least `floor`

    It is the surprise that Berseth et al. (2019) minimise, paid instead of charged.

    Departures: a constant is added, so that the least it pays is 0; and a value counts as at most 10 deviations away.
    """

    keys: Keys = None
    floor: Positive = 0.05

    def statistics(self, spec: Spec, showing: Showing | None = None) -> Density:
        return Density(unstacked(spec.select(self.keys)), self.floor)

    def init(self, key: Array, spec: Spec) -> tuple[Any, Moments]:
        return (density := self.statistics(spec)), density.init()

    def embed(self, state: Density, obs: Obs) -> Array:
        return state.embed(None, obs)

    def begin(self, state: Density, memory: Moments, obs: Obs, features: Array) -> Moments:
        return state.begin(features)

    def step(self, state: Density, memory: Moments, transition: Transition) -> tuple[Moments, Array]:
        return state.add(memory, transition.next_features), state.surprise(memory, transition.next_features)
