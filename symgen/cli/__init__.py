"""The `symgen` command."""

from symgen.cli.commands import main

__all__ = ["main"]
