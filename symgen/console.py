"""Mathematics on a stream that is not Unicode, such as a pipe on Windows."""

import codecs
import io
import sys
import unicodedata

_SPELLINGS = {
    **dict.fromkeys("−─┌┐└┘", "-"),
    **{"═": "=", "│": " ", "∣": "|", "‖": "||", "′": "'", "∗": "*", "∖": "\\", "∼": "~", "≈": "~=", "⊤": "T"},
    **{"≤": "<=", "≥": ">=", "≠": "!=", "→": "->", "↑": "->", "⟹": "=>", "⟺": "<=>", "∈": "in", "∅": "{}"},
    **{"∞": "inf", "∂": "d", "√": "sqrt", "∫": "integral", "∑": "sum", "∏": "product", "∝": "propto"},
    **{"∪": "union", "∩": "intersect", "⊗": "kron", "⌊": "floor(", "⌋": ")", "⌈": "ceil(", "⌉": ")"},
    **{"×": "*", "·": "*", "±": "+/-", "\u0302": "_hat", "\u0304": "_bar", "λ": "lambda", "Λ": "Lambda"},
}
_SCRIPTS = {"<sub>": "_", "<super>": "^"}


def spell_out_what_stdout_lacks() -> None:
    """Only characters that would have raised an error are affected."""
    stream = sys.stdout
    fails = isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape")
    if fails and not stream.closed and not codecs.lookup(stream.encoding).name.startswith("utf"):
        codecs.register_error("symgen.spell", _spell)
        stream.reconfigure(errors="symgen.spell")  # type: ignore[union-attr]


def _spell(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    text, place = error.object, error.start
    character, before, after = text[place], text[place - 1 : place], text[place + 1 : place + 2]
    if "\udc80" <= character <= "\udcff":
        return bytes([ord(character) - 0xDC00]), place + 1
    if character in "ΣΠ" and (after == "_" or _script(after) == "_"):
        character = "∑" if character == "Σ" else "∏"
    spelled = _in_ascii(character)
    if mark := _script(character):
        spelled = spelled if mark == _script(before) else mark + spelled
    elif spelled.isalpha() and before.isalpha():
        spelled = f" {spelled}"
    return spelled, place + 1


def _script(character: str) -> str:
    return _SCRIPTS.get(unicodedata.decomposition(character or " ").partition(" ")[0], "")


def _in_ascii(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if (plain := unicodedata.normalize("NFKC", character)) != character:
        return "".join(map(_in_ascii, plain))
    match unicodedata.name(character, "").split():
        case ["GREEK", case, "LETTER", name]:
            return name.lower() if case == "SMALL" else name.title()
    return character.encode("ascii", "backslashreplace").decode()
