"""Reads Gymnasium spaces into a `Spec`, deciding how each array is to be understood."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from gymnasium import spaces

from intrigue.core.errors import UsageError, unknown
from intrigue.core.spec import LARGE_IMAGE, UNBOUNDED, Actions, Field, Kind, Reading, Spec, is_within

log = logging.getLogger(__name__)

MAX_BOX_CLASSES = 32
"""An integer Box with a wider range holds quantities or pixels, not categories."""
MAX_ONE_HOT = 2**17
MAX_CHOICES = 2**16

MINIGRID_CODES = (10, 5, 3)
"""The highest object, colour and state codes. A full view puts the agent's direction in the state's place."""

Path = tuple[str | int, ...]


def read_spec(
    observation_space: spaces.Space,
    action_space: spaces.Space,
    *,
    ignore: Sequence[str] = (),
    read_as: Mapping[str, Reading] | None = None,
    frames: int = 1,
    minigrid_obs: Any = None,
) -> Spec:
    """`minigrid_obs` is an observation of a MiniGrid task, whose spaces call both grids and pixels 0 to 255."""
    entries = {".".join(map(str, path)) or "obs": (path, space) for path, space in _leaves(observation_space, ())}
    read_as = read_as or {}
    for key in (*ignore, *read_as):
        if not any(is_within(name, key) for name in entries):
            raise unknown("observation key", key, entries)
    fields = []
    for name, (path, space) in sorted(entries.items()):
        if any(is_within(name, key) for key in ignore):
            continue
        if _is_text(space) or (minigrid_obs is not None and name == "mission"):
            log.warning("The observation's entry %r is text, and is left out.", name)
            continue
        kinds: list[Reading] = [read_as[key] for key in read_as if is_within(name, key)]
        if minigrid_obs is not None and _holds_codes(space, path, minigrid_obs):
            space = spaces.Box(0, np.broadcast_to(MINIGRID_CODES, space.shape or ()), dtype=np.uint8)
        fields.append(_field(name, path, space, kinds[-1] if kinds else None, frames))
    if not fields:
        raise UsageError(
            f"Nothing in {observation_space} is left to observe. Give the environment numeric observations."
        )
    return Spec(tuple(fields), _actions(action_space))


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(inner, (*path, key))
    else:
        yield path, space


def _is_text(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind == "U")


def _holds_codes(space: spaces.Space, path: Path, obs: Any) -> bool:
    for key in path:
        obs = obs[key]
    is_grid = space.dtype == np.uint8 and len(space.shape or ()) >= 3 and np.shape(obs)[-1] == 3
    return is_grid and bool((obs <= MINIGRID_CODES).all())


def _range(space: spaces.Space) -> tuple[np.ndarray, np.ndarray] | None:
    match space:
        case spaces.Box():
            low, high = space.low, space.high
        case spaces.Discrete():
            low, high = np.asarray(space.start), np.asarray(space.start + space.n - 1)
        case spaces.MultiDiscrete():
            low, high = space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            low, high = np.zeros(space.shape), np.ones(space.shape)
        case _:
            return None
    return np.clip(low.astype(float), -UNBOUNDED, UNBOUNDED), np.clip(high.astype(float), -UNBOUNDED, UNBOUNDED)


def _field(name: str, path: Path, space: spaces.Space, kind: Reading | None, frames: int) -> Field:
    bounds = _range(space)
    if bounds is None or not bounds[0].size:
        raise UsageError(
            f"The observation {name!r} has the unsupported space {space}. Use Box, Discrete, MultiDiscrete or "
            "MultiBinary, alone or in a Dict or Tuple, or leave it out with env.ignore."
        )
    (low, high), shape = bounds, bounds[0].shape
    dtype = np.dtype(space.dtype)
    if kind == "one_hot":
        if not shape or low.min() < 0 or high.max() > 1:
            raise UsageError(f"{name!r} has the space {space}, which is not one-hot. Change env.read_as.{name}.")
        return msgspec.structs.replace(_field(name, path, spaces.Discrete(low.size + 1), None, frames), one_hot=shape)
    kind = kind or _kind(space, shape, float((high - low).max()))
    if kind == "image" and len(shape) < 2:
        raise UsageError(f"{name!r} has the shape {shape}, which is no image. Change env.read_as.{name}.")
    if kind == "categories" and frames * (high - low + 1).sum() > MAX_ONE_HOT:
        raise UsageError(
            f"{name!r} has over {MAX_ONE_HOT} categories in all. Split it into smaller parts, or set "
            f"env.read_as.{name} to vector or image."
        )
    stored = "float32" if dtype.kind == "f" else dtype.name.replace("64", "32").replace("bool", "uint8")
    channels_first = kind == "image" and len(shape) >= 3 and has_channels_first(shape)
    return Field(name, path, kind, shape, stored, _shortest(low), _shortest(high), channels_first, frames)


def _kind(space: spaces.Space, shape: tuple[int, ...], span: float) -> Kind:
    if not isinstance(space, spaces.Box):
        if not isinstance(space, spaces.MultiBinary):
            return "categories"
    elif space.dtype is not None and space.dtype.kind in "iu" and 1 < span < MAX_BOX_CLASSES:
        return "categories" if math.prod(shape) * (span + 1) <= MAX_ONE_HOT / 2 or len(shape) < 2 else "image"
    if len(shape) == 2:
        is_pixels = space.dtype == np.uint8 and span > MAX_BOX_CLASSES and min(shape) >= 8
        return "image" if is_pixels or (min(shape) >= LARGE_IMAGE and span < UNBOUNDED) else "vector"
    if len(shape) in (3, 4):
        return "image" if min(shape[-2:] if has_channels_first(shape) else shape[-3:-1]) >= 3 else "vector"
    return "vector"


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether an image is [channels, height, width]. Equal sides are the surest sign, then the shorter end."""
    first, middle, last = shape[-3:]
    if (first == middle) != (middle == last) and middle > 4:
        return middle == last
    return first < last


def _shortest(bounds: np.ndarray) -> tuple[float, ...]:
    """The shortest of one value, the last axis and all values that repeats to give `bounds`."""
    flat = bounds.reshape(-1)
    parts = flat[:1], flat[: bounds.shape[-1] if bounds.ndim else 1], flat
    return tuple(next(part for part in parts if (flat.reshape(-1, len(part)) == part).all()).tolist())


def _actions(space: spaces.Space) -> Actions:
    bounds = _range(space)
    if bounds is None or not bounds[0].size:
        raise UsageError(
            f"The action space {space} is unsupported. Wrap the environment so that it takes Discrete, Box, "
            "MultiDiscrete or MultiBinary actions."
        )
    (low, high), dtype = bounds, np.dtype(space.dtype)
    discrete = dtype.kind != "f"
    if discrete and (high - low).max() >= MAX_CHOICES:
        raise UsageError(f"The action space {space} has over {MAX_CHOICES} choices. Use MultiDiscrete or a float Box.")
    return Actions(discrete, low.shape, dtype.name, tuple(low.reshape(-1).tolist()), tuple(high.reshape(-1).tolist()))
