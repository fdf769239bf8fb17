"""What the command says beside its results: notes, and errors as one plain message."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from symgen.files import protecting
from symgen.runtime.errors import SymgenError


class PlainErrors(click.Group):
    """A group of commands that never ends in a traceback, unless SYMGEN_DEBUG is set."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """As a whole process. To search its modules and expressions for garbage would take a quarter of a run."""
        gc.set_threshold(500_000)
        try:
            return super().__call__(*arguments, **options)
        finally:
            gc.freeze()

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Results such as a CSV of labels must arrive exactly, which a Windows pipe's own encoding cannot promise.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with protecting():
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            raise click.ClickException(message_of(error)) from error


def message_of(error: Exception) -> str:
    if os.environ.get("SYMGEN_DEBUG"):
        raise error
    if isinstance(error, SymgenError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return (
        f"symgen failed unexpectedly ({type(error).__name__}: {error}). Set SYMGEN_DEBUG=1 for a traceback to report."
    )


def note(text: str) -> None:
    """On stderr, so that the results alone can be piped."""
    click.echo(text, err=True)


def aligned(rows: Sequence[tuple[str, str]]) -> str:
    """Names and their texts, in two columns."""
    width = max((len(name) for name, _ in rows), default=0) + 2
    return "\n".join(f"{name:{width}}{text}" for name, text in rows)
