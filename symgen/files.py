"""Where the templates are, and the one way that files are written: whole or not at all, and never over an input."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from json import detect_encoding
from pathlib import Path

from symgen.runtime.errors import SymgenError

_PACKAGE = Path(__file__).resolve().parent
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
"""Inside the package in a wheel, and beside it in a checkout."""

_inputs: ContextVar[list[Path] | None] = ContextVar("inputs", default=None)
_pending: ContextVar[dict[Path, bytes] | None] = ContextVar("pending", default=None)


def decoded(content: bytes, errors: str = "strict") -> str:
    """UTF-8, or what a byte-order mark says."""
    return content.decode(detect_encoding(content), errors)


@contextmanager
def protecting() -> Iterator[None]:
    """Until it ends, no output may replace a file that is passed to `protect`."""
    token = _inputs.set(list(_inputs.get() or ()))
    try:
        yield
    finally:
        _inputs.reset(token)


def protect(*paths: Path) -> None:
    if (inputs := _inputs.get()) is not None:
        inputs += (path.absolute() for path in paths)


def protect_imports(but_defining: str | None = None) -> None:
    """The running script, and the file of each loaded module."""
    for module in list(sys.modules.values()):
        names = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}  # Stays lazy.
        if isinstance(names.get("__file__"), str) and but_defining not in names:
            protect(Path(names["__file__"]))


def refuse_inputs(outputs: Iterable[Path]) -> None:
    for output in filter(os.path.exists, outputs):
        for source in _inputs.get() or ():
            if os.path.exists(source) and output.samefile(source):
                raise SymgenError(f"Writing {output} would overwrite the input {source.name}. Choose another name.")


@contextmanager
def together() -> Iterator[dict[Path, bytes]]:
    """Gathers the contents of files, and writes all or none when the outermost `together` ends."""
    outer = _pending.get()
    token = _pending.set(contents := {} if outer is None else outer)
    try:
        with protecting():
            yield contents
            refuse_inputs(contents)
    finally:
        _pending.reset(token)
    if outer is None:
        write_whole(contents)


def write_whole(contents: Mapping[Path, bytes]) -> None:
    """Each goes under a temporary name first, so that a failure leaves every older file as it was."""
    refuse_inputs(contents)
    targets = {path: Path(os.path.realpath(path)) for path in contents}  # A symbolic link stays one.
    drafts = {path: target.with_name(f".{uuid.uuid4().hex}.part") for path, target in targets.items()}
    try:
        for path, draft in drafts.items():
            _write_draft(draft, contents[path], targets[path])
        for path, draft in drafts.items():
            draft.replace(targets[path])
    except OSError as error:
        raise SymgenError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Close it if it is open, free some space, or save somewhere else."
        ) from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write_draft(draft: Path, content: bytes, target: Path) -> None:
    if target.exists() and not target.is_file():
        raise OSError("it is a folder or a device")
    with draft.open("xb") as file:
        if target.exists():
            target.open("r+b").close()  # A file that is read-only or locked fails now, before any other is replaced.
            with suppress(OSError):  # Not every file system has modes.
                shutil.copymode(target, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
