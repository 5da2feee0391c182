"""Keeps SOFE's statistics up to date while an agent acts, in training and in a saved policy alike."""

import dataclasses
import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from intrigue.bonuses.base import Bonus
from intrigue.bonuses.sofe import Shown, shown_by
from intrigue.bonuses.statistics import Statistics
from intrigue.core.chunks import fill_rows, take, where_rows
from intrigue.core.spec import UNBOUNDED, VIEW, Field, Obs, Spec


class Sight(NamedTuple):
    """Each has an entry for each view."""

    shared: tuple[Any, ...]
    own: tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Observer:
    """The bonus is still paid in a batched pass over the rollout, so SOFE cannot change what it pays."""

    spec: Spec
    shown: tuple[Shown, ...] = ()

    @staticmethod
    def of(bonus: Bonus, spec: Spec) -> "Observer":
        return Observer(spec, tuple(shown_by(bonus, spec)))

    def share(self, state: Any, shared: tuple[Any, ...] | None = None) -> tuple[Any, ...]:
        """Take from the bonus's state what the views need of it."""
        return tuple(
            statistics.share(functools.reduce(operator.getitem, path, state), None if shared is None else shared[index])
            for index, (path, statistics) in enumerate(self.shown)
        )

    def blank(self, copies: int) -> tuple[Any, ...]:
        own = tuple(statistics.init() for _, statistics in self.shown)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (copies, *leaf.shape)), own)

    def agent_spec(self, state: Any) -> Spec:
        """The environment's spec with the views. The bonus's state may hold only shapes."""

        def look(state: Any) -> Obs:
            return self.look(Sight(self.share(state), self.blank(1)), self.spec.blank(1), jnp.ones(1, bool))[1]

        views = [
            Field(
                name,
                (),
                "image" if view.ndim == 4 else "vector",
                view.shape[1:],
                "float32",
                (-UNBOUNDED,),
                (UNBOUNDED,),
            )
            for name, view in (jax.eval_shape(look, state) if self.shown else {}).items()
        ]
        return Spec(self.spec.fields, self.spec.actions, tuple(views))

    def look(self, sight: Sight, obs: Obs, first: Array) -> tuple[Sight, Obs]:
        """The views to act on. Looking again changes nothing."""
        return self._look(sight, self._embed(sight, obs), first)

    def step(self, sight: Sight, arrival: Obs, obs: Obs, first: Array, valid: Array | None) -> tuple[Sight, Obs, Obs]:
        """The views of a step's arrivals, before any reset, and then those to act on."""
        features, mask = self._embed(sight, arrival), jnp.ones_like(first) if valid is None else valid
        shared = tuple(one.record(shared, feature, mask) for one, shared, _, feature in self._each(sight, features))
        sight = Sight(shared, self._add(sight, features, valid))
        arrived = self._views(sight, features)
        if self.shown and self.spec.has_large_image:
            features = fill_rows(features, first, lambda rows: self._embed(sight, take(obs, rows)), 1)
        else:
            features = self._embed(sight, obs)
        sight, views = self._look(sight, features, first)
        return sight, arrived, views

    def follow(self, sight: Sight, obs: Obs, first: Array) -> tuple[Sight, Obs]:
        """For a policy, which is given only what it acts on, and leaves the shared statistics as they are."""
        features = self._embed(sight, obs)
        return self._look(sight._replace(own=self._add(sight, features, None)), features, first)

    def _each(self, sight: Sight, features: tuple[Any, ...]) -> Iterator[tuple[Statistics, Any, Any, Any]]:
        return zip((statistics for _, statistics in self.shown), *sight, features, strict=True)

    def _embed(self, sight: Sight, obs: Obs) -> tuple[Any, ...]:
        return tuple(one.embed(shared, obs) for (_, one), shared in zip(self.shown, sight.shared, strict=True))

    def _add(self, sight: Sight, features: tuple[Any, ...], valid: Array | None) -> tuple[Any, ...]:
        added = tuple(jax.vmap(one.add)(own, feature) for one, _, own, feature in self._each(sight, features))
        return added if valid is None else where_rows(valid, added, sight.own)

    def _look(self, sight: Sight, features: tuple[Any, ...], first: Array) -> tuple[Sight, Obs]:
        begun = tuple(jax.vmap(one.begin)(feature) for one, _, _, feature in self._each(sight, features))
        sight = sight._replace(own=where_rows(first, begun, sight.own))
        return sight, self._views(sight, features)

    def _views(self, sight: Sight, features: tuple[Any, ...]) -> Obs:
        return {
            f"{VIEW}{index}": jax.vmap(functools.partial(one.view, shared))(own, feature).astype(jnp.float32)
            for index, (one, shared, own, feature) in enumerate(self._each(sight, features))
        }
