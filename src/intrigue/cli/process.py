"""What a command owns that a library call must leave alone: the streams, the exit code and JAX's global options."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from intrigue.core.errors import RunError, UsageError

CACHE_BYTES = 2**29


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, as the live display swaps the stream


@contextlib.contextmanager
def command(as_json: bool) -> Iterator[Callable[[dict[str, Any], str], None]]:
    """Yields `finish(result, text)`, the only way to standard output: whatever else prints goes to standard error."""
    logger = logging.getLogger("intrigue")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    output = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)

    def finish(result: dict[str, Any], text: str) -> None:
        with contextlib.suppress(BrokenPipeError), output:
            print(json.dumps(result) if as_json else text, file=output)

    try:
        _tune_jax()
        yield finish
    except (UsageError, RunError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        if as_json:
            finish({"error": str(error)}, "")
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _tune_jax() -> None:
    """Defaults for options that JAX reads when it is imported."""
    # A step's action is needed at once, so handing its computation to another thread only adds delay.
    os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError, RuntimeError):
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "intrigue"
            cache.mkdir(parents=True, exist_ok=True)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
