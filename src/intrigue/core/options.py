"""Immutable, checked groups of settings: the base of every agent, bonus and config table."""

import dataclasses
import functools
import inspect
import os
import re
import typing
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import jax.numpy as jnp
import msgspec
import numpy as np
from jax import Array

from intrigue.core.errors import UsageError, unknown

MAX_STEPS = 10**15

Count = Annotated[int, msgspec.Meta(ge=1, le=2**30)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Steps = Annotated[int, msgspec.Meta(ge=0, le=MAX_STEPS)]
PositiveSteps = Annotated[int, msgspec.Meta(ge=1, le=MAX_STEPS)]
Schedule = NonNegative | Annotated[tuple[tuple[Steps, NonNegative], ...], msgspec.Meta(min_length=1)]
"""A constant, or `(step, value)` points joined by straight lines and level beyond the ends."""

_STEP_COUNT = re.compile(r"(\d[\d_]{0,30}(?:\.\d{1,30})?(?:e\+?\d{1,2})?)([kmb]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def parse_steps(value: Any) -> int:
    """Read a step count written as 500000, 500k, 2M, 2e6 or 500_000."""
    match = _STEP_COUNT.fullmatch(str(value).strip())
    if match:
        steps = Decimal(match[1].replace("_", "")) * _MULTIPLIERS[match[2].lower()]
        if steps == int(steps):
            return int(steps)
    raise ValueError("expected a whole number of steps, such as 500000, 500k, 2M or 2e6")


def value_at(schedule: Schedule, steps: Array) -> Array:
    """The schedule's value at each of the given environment steps."""
    if not isinstance(schedule, tuple):
        return jnp.full(jnp.shape(steps), schedule, jnp.float32)
    points, values = np.asarray(schedule, np.float32).T
    return jnp.interp(steps, points, values)


def ever_positive(schedule: Schedule) -> bool:
    return any(value for _, value in schedule) if isinstance(schedule, tuple) else schedule > 0


def checked(name: str, value: Any, hint: Any) -> Any:
    """The value in the type that `hint` names, or an error that names the setting."""
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    try:
        if hint in (Steps, PositiveSteps):
            return msgspec.convert(parse_steps(value), hint)
        if hint == Schedule and isinstance(value, list | tuple):
            points = [(parse_steps(step), level) for step, level in value]
            if any(earlier[0] >= later[0] for earlier, later in pairwise(points)):
                raise ValueError("a schedule's steps must increase")
            return msgspec.convert(points, hint)
        return msgspec.convert([value] if _is_list(hint) and isinstance(value, str | int) else value, hint)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        main = hint if typing.get_args(hint)[1:] != (type(None),) else typing.get_args(hint)[0]
        choices = typing.get_args(main) if typing.get_origin(main) is typing.Literal else ()
        reason = f"choose from {', '.join(choices)}" if choices else str(error).replace("`", "")
        raise _BadValueError(f"{name} cannot be {value!r}: {reason[0].lower()}{reason[1:]}.") from None


def _is_component(hint: Any) -> bool:
    """Whether a field holds something like a bonus or an agent, which its owner checks."""
    return any(map(inspect.isabstract, (hint, *typing.get_args(hint))))


def _is_list(hint: Any) -> bool:
    """Whether a setting takes several values, so that a lone one stands for a list of it."""
    origin = typing.get_origin(hint)
    return origin is tuple or (hint != Schedule and any(map(_is_list, typing.get_args(hint))))


class _BadValueError(UsageError):
    """Starts with the setting's name, so that `build` can put the table's name before it."""


@functools.cache
def _hints(cls: type) -> dict[str, Any]:
    return typing.get_type_hints(cls, include_extras=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen dataclass whose fields are checked against their annotations."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not (dataclasses.is_dataclass(value) or _is_component(hint := _hints(type(self))[field.name])):
                object.__setattr__(self, field.name, checked(field.name, value, hint))


def shared_options(options: Options, base: type[Options]) -> dict[str, Any]:
    """The values of those settings that `base` declares."""
    return {field.name: getattr(options, field.name) for field in dataclasses.fields(base)}


Built = TypeVar("Built")


def build(cls: type[Built], table: Any, prefix: str = "") -> Built:
    """Make `cls` from a nested table of values. `prefix` is the table's dotted name, for errors."""
    if not isinstance(table, Mapping):
        raise UsageError(f"{prefix.rstrip('.')} is a group of settings and cannot be {table!r}. Set {prefix}NAME.")
    hints = {field.name: _hints(cls)[field.name] for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    values = {}
    for name, value in table.items():
        if name not in hints:
            raise unknown("setting", _first_key(prefix + name, value), dotted_keys(cls, prefix))
        nested = dataclasses.is_dataclass(hints[name]) and not dataclasses.is_dataclass(value)
        values[name] = build(hints[name], value, f"{prefix}{name}.") if nested else value
    try:
        return cls(**values)
    except _BadValueError as error:
        raise UsageError(f"{prefix}{error}") from None


def _first_key(name: str, value: Any) -> str:
    while isinstance(value, Mapping) and value:
        key, value = next(iter(value.items()))
        name = f"{name}.{key}"
    return name


def dotted_keys(cls: type, prefix: str = "") -> list[str]:
    keys = []
    for field in dataclasses.fields(cls):
        table: Any = field.default_factory
        if isinstance(table, type) and dataclasses.is_dataclass(table):
            keys += dotted_keys(table, f"{prefix}{field.name}.")
        else:
            keys.append(prefix + field.name)
    return keys
