"""How `build` knows its own files: each holds a checksum of the rest of itself, in a comment."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from symgen.runtime.errors import SymgenError, listed

_WORDS = b"symgen build replaces this file unless it was edited: "
_STAMP = re.compile(rb"(?:% |<!-- )" + _WORDS + rb"([0-9a-f]{16})(?: -->)?(?:\r?\n)?")
_PDF_METADATA = re.compile(rb"Date\(D:[^)]*|(?:Date|ID)>[^<]*|/ID ?\[[^\]]*")


class ForeignFile(SymgenError):
    """A file that is not build's own is in the way."""


def stamped(contents: Mapping[Path, bytes]) -> dict[Path, bytes]:
    return {path: _with_stamp(content, path.suffix.lower()) for path, content in contents.items()}


def refuse_foreign(contents: Mapping[Path, bytes]) -> None:
    """A file may be replaced if it is as `build` left it, or if it already says what will be written."""
    foreign = [str(path) for path, new in contents.items() if path.is_file() and not _is_own(path.read_bytes(), new)]
    if foreign:
        raise ForeignFile(
            f"Kept {listed(foreign)}, which build did not write or which someone has edited. "
            "Move what you want to keep, build elsewhere with -o, or replace it with --force."
        )


def _with_stamp(content: bytes, suffix: str) -> bytes:
    stamp = (b"<!-- %s -->\n" if suffix in (".md", ".html") else b"%% %s\n") % (_WORDS + _checksum(content))
    # In a PDF, it goes after everything that an offset points to.
    place = content.rindex(b"startxref") if suffix == ".pdf" else len(content)
    return content[:place] + stamp + content[place:]


def _is_own(old: bytes, new: bytes) -> bool:
    return _checksum(_STAMP.sub(b"", old)) in (*_STAMP.findall(old), _checksum(new))


def _checksum(content: bytes) -> bytes:
    """Less the line ends, which Git may convert, and the dates and identifiers that each new PDF gets."""
    content = _PDF_METADATA.sub(b"", content) if content.startswith(b"%PDF") else content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()[:16].encode()
