"""The `latentsweep` command, and the options of a sweep script."""

from sweeps.cli.commands import app

__all__ = ["app"]
