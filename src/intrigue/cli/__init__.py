"""The `intrigue` command."""

from intrigue.cli.commands import main

__all__ = ["main"]
