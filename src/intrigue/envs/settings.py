"""The `env` table of the settings."""

import dataclasses
from typing import Annotated, Any, Literal

import msgspec

from intrigue.core.options import Count, Fraction, Options
from intrigue.core.spec import Reading

Backend = Literal["gymnasium", "envpool", "ale", "jax"]
TVSetting = bool | Annotated[int, msgspec.Meta(ge=0, le=256)] | Literal["off", "static"]
"""False or 0 is no TV, True is static, and a number is that many channels."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariSettings(Options):
    sticky_actions: Fraction | None = None
    rooms: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class EnvSettings(Options):
    """How the environment is made. `locate` fills in the backend, the copies and the frame stack."""

    id: str = ""
    backend: Backend | None = None
    copies: Annotated[int, msgspec.Meta(ge=1, le=2**16)] | None = None
    workers: Annotated[int, msgspec.Meta(ge=0, le=1024)] = 0
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    frame_stack: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    max_steps: Count | None = None
    ignore: tuple[str, ...] = ()
    read_as: dict[str, Reading] = dataclasses.field(default_factory=dict)
    compact: bool = False
    noisy_tv: TVSetting = False
    atari: AtariSettings = dataclasses.field(default_factory=AtariSettings)
