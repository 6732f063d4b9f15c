"""The command line."""

from specflow.cli.application import main, program

__all__ = ["main", "program"]
