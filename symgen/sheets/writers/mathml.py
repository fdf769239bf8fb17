"""The layout tree as MathML Core. Spaces are written out as TeX sets them, since browsers' own differ."""

import unicodedata
from html import escape

from symgen.sheets import tree
from symgen.sheets.tree import Glyph, Node

_GAPS = {"relation": 0.28, "sign": 0.22, "times": 0.22}
_WIDE_GAPS = {"⟹": 0.55, "⟺": 0.55, "and": 0.33, "or": 0.33}
_MARKED = {"∼a": ("∼", "a"), "→d": ("⟶", "d"), "→p": ("⟶", "p")}
_SCRIPT_CAPITALS = dict(zip("BEFHILMR", "ℬℰℱℋℐℒℳℛ", strict=True))
_BOLD_RANGES = (range(0x1D400, 0x1D434), range(0x1D6A8, 0x1D6C1), range(0x1D736, 0x1D756), range(0x1D7CE, 0x1D7D8))
"""Latin letters, Greek capitals, slanted small Greek letters and digits, as on paper."""
_BOLD = {int(unicodedata.decomposition(chr(code)).split()[1], 16): code for codes in _BOLD_RANGES for code in codes}
_THIN = '<mspace width="0.17em"></mspace>'


def math(node: Node, is_display: bool = False, attributes: str = "") -> str:
    style = ' displaystyle="true"' if is_display else ""
    return f"<math{style}{attributes}>{write(node)}</math>"


def write(node: Node, script: bool = False) -> str:
    """Always one element."""
    match node:
        case Glyph():
            return _glyph(node)
        case tree.Infix():
            return _infix(node, script)
        case tree.Spacing(kind):
            return "<mrow></mrow>" if kind == "times" else _THIN
        case tree.Row(items):
            return f"<mrow>{''.join(_item(items, place, script) for place in range(len(items)))}</mrow>"
        case tree.Fraction(top, bottom):
            return f"<mfrac>{write(top, script)}{write(bottom, script)}</mfrac>"
        case tree.Scripts(base, sub, Glyph("′" | "′′" as primes)):
            # The font's prime is raised already.
            return _attached(f"<mrow>{write(base, script)}<mtext>{primes}</mtext></mrow>", sub, None)
        case tree.Scripts(base, sub, sup):
            return _attached(write(base, script), sub, sup)
        case tree.Radical(body):
            return f"<msqrt>{write(body, script)}</msqrt>"
        case tree.Accent(body, mark):
            return _accent(body, mark, script)
        case tree.Fence(body, left, right):
            return _fenced(left, write(body, script), right, tree.is_tall(body))
        case tree.Bracket(text, _, tall):
            size = 2.4 if tall else 1.2
            stretch = f' stretchy="true" symmetric="true" minsize="{size}em" maxsize="{size}em"'
            return f"<mrow>{_operator(text, more=stretch)}</mrow>"
        case tree.BigOperator(text, below, above):
            if text == "∫":
                return _attached(_operator(text), below, above)
            return _attached(_operator(text, more=' movablelimits="true"'), below, above, ("under", "over"))
        case tree.Grid():
            return _grid(node)


def _item(items: tuple[Node, ...], place: int, script: bool) -> str:
    """An operator such as log keeps its distance from the factors beside it."""
    item = items[place]
    if item != tree.TIMES:
        return write(item, script)
    return _THIN if any(map(_stands_apart, items[max(place - 1, 0) : place + 2])) else ""


def _stands_apart(node: Node) -> bool:
    node = node.base if isinstance(node, tree.Scripts) else node
    is_word = isinstance(node, Glyph) and node.style in ("operator", "name", "bold name") and len(node.text) > 1
    return is_word or isinstance(node, tree.BigOperator)


def _glyph(glyph: Glyph) -> str:
    text = glyph.text
    match glyph.style:
        case "letter" if text.isascii() or text.islower():
            return f"<mi>{text}</mi>"
        case "bold":
            return f"<mi>{text.translate(_BOLD)}</mi>"
        case "calligraphic":
            return f"<mi>{_SCRIPT_CAPITALS.get(text) or unicodedata.lookup(f'MATHEMATICAL SCRIPT CAPITAL {text}')}</mi>"
        case "number":
            return f"<mn>{escape(text)}</mn>"
        case "bold name":
            return f'<mi mathvariant="normal" class="bold">{escape(text)}</mi>'
        case "words":
            return f"<mtext>{escape(text).replace(' ', '&nbsp;')}</mtext>"
        case "sign" if text == "‖":
            return _operator(text, 0.17, 0.17, ' stretchy="false"')
        case "sign" if text == "∂":
            return "<mi>∂</mi>"
    return f'<mi mathvariant="normal">{escape(text)}</mi>'


def _operator(text: str, before: float = 0, after: float = 0, more: str = "") -> str:
    return f'<mo lspace="{before}em" rspace="{after}em"{more}>{escape(text)}</mo>'


def _infix(node: tree.Infix, script: bool) -> str:
    gap = 0 if script and not node.text.isalpha() else _WIDE_GAPS.get(node.text, _GAPS.get(node.kind, 0))
    if node.kind == "comma":
        return _operator(node.text, 0, 0 if script else 0.17)
    if node.text in _MARKED:
        sign, mark = _MARKED[node.text]
        return f"<mover>{_operator(sign, gap, gap)}<mi>{mark}</mi></mover>"
    return _operator(node.text, gap, gap, ' stretchy="false"' if node.text in "∣→⟹⟺" else "")


def _attached(base: str, below: Node | None, above: Node | None, places: tuple[str, str] = ("sub", "sup")) -> str:
    given = {place: write(part, True) for place, part in zip(places, (below, above), strict=True) if part is not None}
    tag = "m" + "".join(given)
    return f"<{tag}>{base}{''.join(given.values())}</{tag}>" if given else base


def _accent(body: Node, mark: str, script: bool) -> str:
    """Browsers centre an accent, so the style sheet leans it over a slanted letter."""
    if mark == "bar" and not (isinstance(body, Glyph) and len(body.text) == 1):
        return f'<mrow class="overline">{write(body, script)}</mrow>'
    is_slanted = isinstance(body, Glyph) and body.style == "letter" and (body.text.isascii() or body.text.islower())
    lean = ' class="slanted"' if is_slanted else ""
    sign = {"hat": "ˆ", "bar": "¯"}.get(mark, "˜")
    return f'<mover accent="true"{lean}>{write(body, script)}<mo stretchy="false">{sign}</mo></mover>'


def _fenced(left: str, body: str, right: str, grows: bool) -> str:
    more = ' stretchy="true" symmetric="true"' if grows else ' stretchy="false"'
    return f"<mrow>{_operator(left, more=more)}{body}{_operator(right, more=more) if right else ''}</mrow>"


def _grid(grid: tree.Grid) -> str:
    if grid.kind == "binomial":
        return _fenced("(", f'<mfrac linethickness="0">{"".join(map(write, tree.children(grid)))}</mfrac>', ")", True)
    rows = "".join(f"<mtr>{''.join(f'<mtd>{write(cell)}</mtd>' for cell in cells)}</mtr>" for cells in grid.rows)
    left, right = ("{", "") if grid.kind == "cases" else "()"
    return _fenced(left, f'<mtable class="{grid.kind}">{rows}</mtable>', right, True)
