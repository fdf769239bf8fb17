"""How wide and how high a formula is in Computer Modern, in ems. Estimates err on the large side."""

import unicodedata

from symgen.sheets.tree import (
    Accent,
    BigOperator,
    Bracket,
    Fence,
    Fraction,
    Glyph,
    Grid,
    Infix,
    Node,
    Radical,
    Row,
    Scripts,
    Spacing,
    children,
    is_tall,
)

SCRIPT_SCALE = 0.78
_SIGNS = {"!": 0.3, "/": 0.5, "′": 0.3, "∂": 0.6, "∞": 1.0, "…": 1.35, "‖": 0.85}
_INFIXES = {"⟹": 2.8, "⟺": 3.0, "→": 1.6, "mod": 2.5, "and": 2.3, "or": 1.6, ",": 0.45, ";": 0.45, "·": 0.75}
_INFIXES |= {"∣": 0.85, "→d": 1.8, "→p": 1.8}


def words_width(text: str) -> float:
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in " .,:;!'fijlrt()[]-":
        return 0.35
    if character in "mwMW@%&" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.76 if character.isupper() or character in "#+<=>_" else 0.52


def typeset_width(node: Node | None, script: bool = False) -> float:
    """In a script, TeX leaves out the space round operators."""
    match node:
        case Glyph(text, "letter" | "bold" | "calligraphic"):
            width = 0.9 if text.isupper() or text in "mw" else 0.45 if text in "ijltℓ" else 0.6
            return width * (1.1 if node.style == "bold" else 1.0)
        case Glyph(text, "sign"):
            return sum(_SIGNS.get(character, 0.8) for character in text)
        case Glyph(text, style):
            return words_width(text) * (1.15 if style == "bold name" else 1.0) + 0.17 * (style == "operator")
        case Infix(text, kind):
            return _INFIXES.get(text, 0.78 if script or kind == "prefix" else 1.34 if kind == "relation" else 1.23)
        case Spacing(kind):
            return 0.0 if kind == "times" else 0.17
        case Row(items):
            return sum(typeset_width(item, script) for item in items)
        case Fraction(top, bottom):
            return max(typeset_width(top), typeset_width(bottom)) + 0.3
        case Scripts(base, sub, sup):
            return typeset_width(base, script) + _script_width(sub, sup) + 0.05
        case Radical(body):
            return typeset_width(body, script) + 1.05
        case Accent(body):
            return typeset_width(body, script)
        case Fence(body, left):
            return typeset_width(body, script) + (1.85 if is_tall(body) else 1.0 if left in "{⌊⌈" else 0.8)
        case Bracket(tall=tall):
            return 0.8 if tall else 0.5
        case BigOperator(text, below, above):
            # Inside a fraction or a line of prose the limits stand beside the sign.
            return (1.1 if len(text) == 1 else 0.62 * len(text)) + _script_width(below, above)
        case Grid(kind, rows):
            columns = [max(map(typeset_width, column)) for column in zip(*rows, strict=True)]
            return sum(columns) + len(columns) + (0.5 if kind == "binomial" else 1.0)
    return 0.0


def _script_width(*scripts: Node | None) -> float:
    return SCRIPT_SCALE * max(typeset_width(part, script=True) for part in scripts)


def typeset_height(node: Node, is_display: bool = True) -> float:
    """From top to bottom. Inside a fraction or a grid, fractions and limits are set small."""
    match node:
        case Fraction(top, bottom):
            return (typeset_height(top, False) + typeset_height(bottom, False)) * (1.0 if is_display else 0.7)
        case BigOperator(text, below, above) if is_display:
            return 2.4 if text == "∫" else 1.4 + 0.8 * (below is not None) + 0.7 * (above is not None)
        case Grid(_, rows):
            return sum(max(typeset_height(cell, False) for cell in cells) + 0.3 for cells in rows)
        case Bracket(tall=True):
            return 2.4
    inner = max((typeset_height(child, is_display) for child in children(node)), default=1.1)
    return inner + (0.2 if isinstance(node, Radical | Scripts) else 0.0)
