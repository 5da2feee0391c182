"""What an environment shows and accepts, in a form that is saved with a run.

Inside Intrigue an observation is a flat dictionary with one array per `Field`, and an action is a flat vector.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import msgspec
import numpy as np

from intrigue.core.errors import UsageError, unknown

Obs = dict[str, Any]
Kind = Literal["vector", "image", "categories"]
Reading = Literal["vector", "image", "categories", "one_hot"]

UNBOUNDED = 1e30
"""Stands for an infinite bound, which JSON cannot hold."""

VIEW = "<view>"
"""Starts the name of each array that SOFE adds to an observation."""

LARGE_IMAGE = 36
"""The shortest side that the three Atari convolutions fit."""


class Field(msgspec.Struct, frozen=True):
    """One array of the observation."""

    name: str
    path: tuple[str | int, ...]
    """The keys that lead to it in the environment's own observation."""
    kind: Kind
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]
    """Repeats to fill the shape, as does `high`."""
    high: tuple[float, ...]
    channels_first: bool = False
    frames: int = 1
    """Above 1, that many recent values are stacked on a new first axis, oldest first."""
    one_hot: tuple[int, ...] = ()
    """The shape of the environment's own array, if this is the index of its one 1. All zeros come after the last."""

    @property
    def stacked_shape(self) -> tuple[int, ...]:
        return self.shape if self.frames == 1 else (self.frames, *self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.stacked_shape)

    @property
    def bounded(self) -> bool:
        return min(self.low) > -UNBOUNDED and max(self.high) < UNBOUNDED

    @property
    def image_size(self) -> tuple[int, ...]:
        """An image's height and width."""
        return self.shape[-2:] if self.channels_first or len(self.shape) == 2 else self.shape[-3:-1]

    @property
    def is_large_image(self) -> bool:
        return self.kind == "image" and min(self.image_size) >= LARGE_IMAGE

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.resize(self.low, self.stacked_shape), np.resize(self.high, self.stacked_shape)

    def extent(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which numbers have a range, and its origin and width; 0 and 1 for those that have none."""
        low, high = self.bounds()
        bounded = (low > -UNBOUNDED) & (high < UNBOUNDED) & (high > low)
        return bounded, np.where(bounded, low, 0), np.where(bounded, high - low, 1)

    def layout(self) -> str:
        text = f"{self.name}: {self.kind} {self.stacked_shape} of {self.dtype}"
        if self.one_hot:
            return f"{text}, the index in a one-hot {self.one_hot}"
        return text if self.kind == "vector" else f"{text} from {list(self.low)} to {list(self.high)}"

    def pick(self, raw_obs: Any) -> Any:
        for key in self.path:
            raw_obs = raw_obs[key]
        return self._index(raw_obs) if self.one_hot else raw_obs

    def _index(self, raw: Any) -> Any:
        raw, cells = raw if isinstance(raw, jax.Array) else np.asarray(raw), math.prod(self.one_hot)
        if raw.shape[-len(self.one_hot) :] != self.one_hot:
            raise UsageError(f"{self.name!r} has the shape {raw.shape}, not {self.one_hot}. Make the two agree.")
        flat = raw.reshape(*raw.shape[: -len(self.one_hot)], cells)
        if isinstance(flat, np.ndarray) and (((flat != 0) != flat).any() or flat.sum(-1).max() > 1):
            raise UsageError(f"{self.name!r} is not one-hot. Pass at most one 1 among zeros, or change env.read_as.")
        return cells - ((flat != 0) * np.arange(cells, 0, -1, dtype=np.int32)).sum(-1)


class Actions(msgspec.Struct, frozen=True):
    """The action space. A discrete action is a vector of indices from 0; a continuous one spans -1 to 1."""

    discrete: bool
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    idle: int | None = None
    """With a noisy TV the last action is its remote, and the environment gets the action with this index instead."""

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def choices(self) -> np.ndarray:
        return (np.subtract(self.high, self.low) + 1).astype(int)

    def joint(self, actions: Any) -> Any:
        """One index for each of a batch of discrete actions, as `unravel_index` would undo it."""
        return (actions * (self.choices.prod() // self.choices.cumprod())).sum(-1)

    def decode(self, actions: Any) -> Any:
        """Turn a batch of flat actions, in NumPy or JAX, into the environment's own."""
        if self.idle is not None:
            actions = actions + (actions == self.choices[0] - 1) * (self.idle - actions)
        if not self.discrete:
            low, high = np.array(self.low), np.array(self.high)
            bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
            actions = actions * np.where(bounded, (high - low) / 2, 1) + np.where(bounded, (high + low) / 2, 0)
            actions = actions.clip(low, high)
        elif any(self.low):
            actions = actions + np.array(self.low, np.int32)
        dtype = self.dtype if isinstance(actions, np.ndarray) else jax.dtypes.canonicalize_dtype(self.dtype)
        return actions.astype(dtype).reshape(-1, *self.shape)


class Spec(msgspec.Struct, frozen=True, omit_defaults=True):
    """The observation's fields, sorted by name, and the action space."""

    fields: tuple[Field, ...]
    actions: Actions
    views: tuple[Field, ...] = ()
    """What SOFE shows the agent besides. They are never stacked, and a network reads them as they are."""

    @property
    def has_large_image(self) -> bool:
        return any(field.is_large_image for field in self.fields)

    @property
    def has_symbolic_grid(self) -> bool:
        return any(field.kind == "categories" and len(field.shape) >= 2 for field in self.fields)

    def select(self, names: Sequence[str] | None) -> tuple[Field, ...]:
        """The named fields, or all. The name of a nested Dict selects everything inside it."""
        if names is None:
            return self.fields
        for name in names:
            if not any(is_within(field.name, name) for field in self.fields):
                raise unknown("observation key", name, (field.name for field in self.fields))
        return tuple(field for field in self.fields if any(is_within(field.name, name) for name in names))

    def blank(self, count: int) -> Obs:
        return {field.name: np.zeros((count, *field.stacked_shape), field.dtype) for field in self.fields}

    def layout(self) -> str:
        """A description that is equal for two environments exactly when one policy fits both."""
        seen = ", ".join(field.layout() for field in self.fields)
        actions = self.actions
        taken = f"discrete {actions.choices.tolist()}" if actions.discrete else f"continuous {actions.shape}"
        return f"observations [{seen}] and {taken} actions"


def views_in(obs: Obs) -> Obs:
    return {name: values for name, values in obs.items() if name.startswith(VIEW)}


def without_views(obs: Obs) -> Obs:
    return {name: values for name, values in obs.items() if not name.startswith(VIEW)}


def is_within(name: str, group: str) -> bool:
    return name == group or name.startswith(group + ".")


def unstacked(fields: Sequence[Field]) -> tuple[Field, ...]:
    """The fields as they are in `newest`."""
    return tuple(msgspec.structs.replace(field, frames=1) for field in fields)


def newest(fields: Sequence[Field], obs: Obs) -> Obs:
    """These fields of a batch, with only the newest of any stacked frames."""
    chosen = [(field, obs[field.name]) for field in fields]
    return {field.name: array[:, -1] if array.ndim > len(field.shape) + 1 else array for field, array in chosen}
