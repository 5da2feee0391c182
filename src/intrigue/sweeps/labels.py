"""Names for tasks and methods."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

_TASK_KEYS = "env.kwargs", "env.wrappers", "env.max_steps", "env.noisy_tv", "env.atari.sticky_actions"


def defines_task(key: str) -> bool:
    """Whether another value makes another task, whose returns cannot be set against this one's."""
    return key.startswith(_TASK_KEYS)


def labelled(name: str, settings: Mapping[str, Any]) -> str:
    texts = {
        key: v if isinstance(v, str) else json.dumps(v, default=str) for key, v in settings.items() if v is not None
    }
    if isinstance(layout := settings.get("env.kwargs.layout"), list):  # a whole maze is too long for a name
        texts["env.kwargs.layout"] = f"{zlib.crc32(json.dumps(layout).encode()):08x}"
    return " ".join([name, *(f"{key}={text}" for key, text in texts.items())])
