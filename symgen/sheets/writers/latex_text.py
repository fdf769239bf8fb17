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
_BUILT_IN = "ßæÆœŒøØłŁı¡¿§¢£¤¥¦¨©ª¬®¯´¶¹º¼½¾÷ƒ†‡•‰₡₤₦₩₫€₱฿℃№™←↓⟨⟩‖"
"""LaTeX reads these as they are, in any font encoding."""
_IN_T1 = {
    **{"Þ": r"\TH", "þ": r"\th", "Ð": r"\DH", "ð": r"\dh", "Đ": r"\DJ", "đ": r"\dj", "Ŋ": r"\NG", "ŋ": r"\ng"},
    **{"«": r"\guillemotleft", "»": r"\guillemotright", "‹": r"\guilsinglleft", "›": r"\guilsinglright"},
    **{"„": r"\quotedblbase", "‚": r"\quotesinglbase"},
}
_ACCENTS = {
    **dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308", "`'^~=u.\"", strict=True)),
    **dict(zip("\u030a\u030b\u030c\u0327\u0323\u0328\u0331", "rHvcdkb", strict=True)),
    "\u0326": "textcommabelow",
}
_STACKED = {"\u0300": "grave", "\u0301": "acute", "\u0303": "tilde", "\u0304": "bar", "\u030c": "check"}
"""Only an accent of mathematics goes on top of another."""
_ABOVE = 230
"""The combining class of an accent above its letter."""
_TWINS = {
    "\u2010": "-",
    "\u2011": "-",
    "\u2012": "–",
    "\u2015": "—",
    "\u202f": "\xa0",
    "\u2009": " ",
    "ʼ": "’",
    "ʻ": "‘",
}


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
    return re.sub(",(?=,)", ",{}", "".join(parts))  # T1 would join two commas into a quotation mark.


def count_unknown(text: str) -> int:
    """How many characters pdflatex prints as code points."""
    return sum(_known(character) is None for character in text)


def _known(character: str) -> str | None:
    character = _TWINS.get(character) or LOOKALIKES.get(character, character)
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character in SIGNS:
        return rf"\ensuremath{{{SIGNS[character]}}}"
    if character.isascii() or character in _BUILT_IN:
        return character
    if character in _IN_T1:
        return _in_t1(_IN_T1[character])
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (marks and (letter.isascii() or letter in "æÆøØ") and all(mark in _ACCENTS for mark in marks)):
        return None
    if re.fullmatch("[À-ÿ]", character):
        return character
    if sum(unicodedata.combining(mark) == _ABOVE for mark in marks) > 1:
        inner, outer = _known(unicodedata.normalize("NFC", letter + "".join(marks[:-1]))), _STACKED.get(marks[-1])
        return outer and rf"\ensuremath{{\{outer}{{\text{{{inner}}}}}}}"
    for mark in sorted(marks, key=unicodedata.combining, reverse=True):
        letter = rf"\{_ACCENTS[mark]}{{{letter}}}"
    return _in_t1(letter) if "\u0328" in marks else letter


def _in_t1(source: str) -> str:
    """The default encoding lacks it. Switching here also serves a fragment, and a template of the user's own."""
    return rf"{{\fontencoding{{T1}}\selectfont{source}}}"
