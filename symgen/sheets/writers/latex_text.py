"""Plain text as LaTeX that pdflatex compiles with its default fonts."""

import re
import unicodedata
from itertools import groupby

from symgen.sheets.alphabet import LETTER_NAMES, LOOKALIKES

SIGNS = {
    **{"−": "-", "×": r"\times", "·": r"\cdot", "∗": "*", "∞": r"\infty", "∂": r"\partial", "…": r"\dots"},
    **{"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∈": r"\in", "→": r"\to", "≈": r"\approx", "±": r"\pm"},
    **{"⟹": r"\implies", "⟺": r"\iff", "∪": r"\cup", "∩": r"\cap", "∖": r"\setminus", "⊤": r"\top"},
    **{"∅": r"\emptyset", "↑": r"\uparrow"},
    **{"ℝ": r"\mathbb{R}", "ℤ": r"\mathbb{Z}", "∑": r"\sum", "∏": r"\prod", "∫": r"\int"},
    **{letter: rf"\{name}" for letter, name in LETTER_NAMES.items()},
}
_SPECIAL = {
    **{character: rf"\{character}" for character in "_&%#${}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}", "\xa0": "~"},
    **{"°": r"\ensuremath{^\circ}", "²": r"\textsuperscript{2}", "³": r"\textsuperscript{3}"},
}
_LATIN = "ßæÆœŒøØłŁı¡¿§"
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0323",
        "`'^~=u.\"rHvcd",
        strict=True,
    )
)


def escape(text: str) -> str:
    """Scripts that pdflatex has no font for go through \\nonlatin, which the template defines."""
    parts = []
    for known, run in groupby(unicodedata.normalize("NFC", text), lambda character: _known(character) is not None):
        characters = "".join(run)
        if known:
            parts += [_known(character) or "" for character in characters]
        else:
            codes = " ".join(f"U+{ord(character):04X}" for character in characters)
            parts.append(rf"\nonlatin{{{characters}}}{{[{codes}]}}")
    return "".join(parts)


def count_unknown(text: str) -> int:
    """How many characters pdflatex prints as code points."""
    return sum(_known(character) is None for character in text)


def _known(character: str) -> str | None:
    character = LOOKALIKES.get(character, character)
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character in SIGNS:
        return rf"\ensuremath{{{SIGNS[character]}}}"
    if character.isascii() or character in _LATIN:
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and marks and all(mark in _ACCENTS for mark in marks)):
        return None
    if re.fullmatch("[À-ÿ]", character):
        return character
    for mark in marks:
        letter = rf"\{_ACCENTS[mark]}{{{letter}}}"
    return letter
