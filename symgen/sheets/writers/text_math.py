"""The layout tree as one line of Unicode text."""

import unicodedata

from symgen.sheets import tree
from symgen.sheets.linear import linear
from symgen.sheets.tree import Glyph, Node

_LOWERED = dict(zip("0123456789+−=(),aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎,ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))
_RAISED = dict(zip("0123456789−⊤′∗", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ′*", strict=True))
_BIG = {"∑": "Σ", "∏": "Π"}
_INFIXES = {"∣": "|", "∼": "~", "∼a": "~ᵃ", "→d": "→ᵈ", "→p": "→ᵖ"}
_MARKS = {"hat": "\u0302", "bar": "\u0304"}


def columns(text: str) -> int:
    widths = (1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
    return sum(widths)


def write(node: Node) -> str:
    return _write(linear(node))


def _write(node: Node, script: bool = False) -> str:
    match node:
        case Glyph(text, style):
            letters = {("L", "calligraphic"): "ℒ", ("Q", "calligraphic"): "𝒬"}
            return (letters | {("‖", "sign"): " ‖ ", ("𝔼", "sign"): "E"}).get((text, style), text)
        case tree.Infix(text, kind):
            text = _INFIXES.get(text, text)
            is_tight = kind == "prefix" or (script and not text.isalpha())
            return text if is_tight else f"{text} " if text in ",;" else f" {text} "
        case tree.Spacing():
            return " "
        case tree.Row(items):
            return "".join(_write(item, script) for place, item in enumerate(items) if not _is_silent(items, place))
        case tree.Scripts(base, sub, sup):
            return _write(base, script) + _script(sub, "_", _LOWERED) + _script(sup, "^", _RAISED)
        case tree.Radical(body):
            return f"√{_write(body)}" if isinstance(body, Glyph | tree.Accent) else f"√({_write(body)})"
        case tree.Accent(body, mark):
            text = _write(body)
            return text + (_MARKS[mark] if columns(text) == 1 else f"_{mark}")
        case tree.Fence(body, left, right):
            return left + _write(body, script) + right
        case tree.Bracket(text):
            return text
        case tree.BigOperator(text, below, above, short):
            below, above = (short, None) if short else (below, above)
            return _BIG.get(text, text) + _script(below, "_", _LOWERED) + _script(above, "^", _RAISED)
    return write(node)


def _is_silent(items: tuple[Node, ...], place: int) -> bool:
    """A number runs into the letter after it: 2π."""
    if items[place] != tree.TIMES or not 0 < place < len(items) - 1:
        return False
    left, right = items[place - 1], items[place + 1]
    while isinstance(right, tree.Scripts | tree.Accent):
        right = tree.children(right)[0]
    is_letter = isinstance(right, Glyph) and right.style == "letter" and right.text != "e"
    return isinstance(left, Glyph) and left.style == "number" and (is_letter or isinstance(right, tree.Fence))


def _script(node: Node | None, mark: str, small: dict[str, str]) -> str:
    if node is None:
        return ""
    text = _write(node, script=True)
    if all(character in small for character in text):
        return "".join(small[character] for character in text)
    is_single = isinstance(node, Glyph | tree.Accent | tree.Fence)
    is_single |= isinstance(node, tree.Scripts) and node.sup is None and "_" not in text
    return mark + (text if is_single else f"({text})")
