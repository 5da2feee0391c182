"""The network of DQN, and the returns that it learns."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from intrigue.agents.neural import read
from intrigue.agents.replay import FIRST, STEP, TERMINATED, TRUNCATED, Replay
from intrigue.core.chunks import fill_rows, take
from intrigue.core.returns import Stream
from intrigue.core.spec import Obs, Spec
from intrigue.nets.encoder import Encoder
from intrigue.nets.features import Features
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import Dense, side_by_side


class QNetwork(eqx.Module):
    stem: Features | None
    encoder: Encoder
    heads: dict[str, Dense]
    spec: Spec = eqx.field(static=True)

    def __call__(self, inputs: Inputs, obs: Obs) -> Array:
        """Values as [batch, heads by name, actions]."""
        values = side_by_side(self.heads)(self.encoder(read(inputs, self.stem, obs)))
        return values.reshape(len(values), len(self.heads), -1)

    def shifted(self, offsets: list[Array]) -> "QNetwork":
        """With an offset added to all of each head's values.

        Left to gradients, a large common value is fitted with the size of the inputs, and so misjudges new states.
        """
        heads = zip(sorted(self.heads.items()), offsets, strict=True)
        moved = {name: eqx.tree_at(lambda layer: layer.bias, head, head.bias + by) for (name, head), by in heads}
        return dataclasses.replace(self, heads=moved)


def value_of(values: Array, choice: Array) -> Array:
    """Each head's value of the chosen action."""
    return jnp.where(choice[:, None, None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)


def replayed_returns(
    replay: Replay, spec: Spec, slots: Array, streams: dict[str, Stream], n_step: int, value: Callable[[Obs], Array]
) -> Array:
    """Weighted returns as [batch, streams by name], which is also what `value` gives.

    A return stops short of `n_step` at an episode's end, and where the next step is not stored.
    """
    window = replay.after(slots[:, None], jnp.arange(n_step))
    counted = jnp.cumprod(replay.has(window, STEP), 1)
    length = counted.sum(1)
    last, arrival = replay.after(slots, length - 1), replay.after(slots, length)
    values = onward = value(replay.obs(spec, arrival))
    if not all(stream.episodic for stream in streams.values()):
        restart, is_newest = replay.after(arrival, 1), arrival % replay.ring == replay.newest[arrival // replay.ring]
        has_ended = replay.has(last, TERMINATED | TRUNCATED) & replay.has(restart, FIRST) & ~is_newest
        onward = fill_rows(values, has_ended, lambda rows: value(replay.obs(spec, restart[rows])), 8)
    columns = []
    for column, (name, stream) in enumerate(sorted(streams.items())):
        if stream.rescore is not None:
            rewards = stream.rescore(replay.transitions(spec, window.reshape(-1))).reshape(window.shape)
        else:
            rewards = take(replay.paid[name], window) if name in replay.paid else 0
        paid = jnp.where(counted, rewards * stream.discount ** jnp.arange(n_step), 0).sum(1)
        later = values[:, column] * ~replay.has(last, TERMINATED) if stream.episodic else onward[:, column]
        columns.append(stream.weight[-1, 0] * paid + stream.discount**length * later)
    return jnp.stack(columns, -1)
