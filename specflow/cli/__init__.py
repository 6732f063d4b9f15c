"""The command line."""

from specflow.cli.application import main

__all__ = ["main"]
