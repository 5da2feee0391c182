"""The two kinds of error that users see, and helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UsageError(ValueError):
    """Bad input. The message gives the cause and the remedy; the command exits with 2."""


class RunError(RuntimeError):
    """A failure while running; the command exits with 1."""


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str | None = None) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return UsageError(f"Unknown {kind} {name!r}. {otherwise or 'Choose from: ' + ', '.join(by_lower_case.values())}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, f"{module} cannot be imported ({error})") from error


def missing_extra(extra: str, cause: str) -> UsageError:
    return UsageError(f"{cause}. Install the {extra} extra: in Intrigue's folder, run pip install '.[{extra}]'")
