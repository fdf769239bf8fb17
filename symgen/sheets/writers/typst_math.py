"""The layout tree as Typst mathematics.

Everything is a function call or an escaped character, so that Typst's shorthands never regroup a formula.
"""

from symgen.sheets import tree
from symgen.sheets.tree import Glyph, Node

_BIG = {"∑": "sum", "∏": "product", "∫": "integral"}
_BIG |= {name: f'op("{name}", limits: #true)' for name in ("arg max", "arg min")}
_WORD_INFIXES = {"mod": "med mod med", "and": '" and "', "or": '" or "', "·": "dot.op"}
_WORD_INFIXES |= {"⟹": "thick ⟹ thick", "⟺": "thick ⟺ thick"}
_WORD_INFIXES |= {"∼a": "attach(limits(∼), t: a)", "→d": "attach(limits(⟶), t: d)", "→p": "attach(limits(⟶), t: p)"}
_SIGNS = {"‖": 'thin class("normal", ‖) thin', "/": 'class("normal", slash)', "⊤": 'class("normal", top)'}


def string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def write(node: Node) -> str:
    match node:
        case Glyph():
            return _glyph(node)
        case tree.Infix(text):
            return _WORD_INFIXES.get(text) or _escaped(text)
        case tree.Spacing(kind):
            return "thin" if kind == "thin" else ""
        case tree.Row(items):
            return " ".join(filter(None, map(write, items)))
        case tree.Fraction(top, bottom):
            return f"frac({write(top)}, {write(bottom)})"
        case tree.Scripts(base, None, Glyph("′" | "′′" as primes)):
            return f"attach({write(base)}, tr: primes(#{len(primes)}))"
        case tree.Scripts(base, sub, sup):
            return _attached(write(base), br=sub, tr=sup)
        case tree.Radical(body):
            return f"sqrt({write(body)})"
        case tree.Accent(body, mark):
            wide = isinstance(body, Glyph) and len(body.text) > 1
            return f"{'hat' if mark == 'hat' else 'overline' if wide else 'macron'}({write(body)})"
        case tree.Fence(body, left, right):
            if tree.is_tall(body) or left == "|":
                return f"lr({_escaped(left)} {write(body)} {_escaped(right)})"
            return f"{_escaped(left)} {write(body)} {_escaped(right)}"
        case tree.Bracket(text, opens, tall):
            side = "opening" if opens else "closing"
            return f'class("{side}", stretch({_escaped(text)}, size: #{2.4 if tall else 1.2}em))'
        case tree.BigOperator(text, below, above):
            return _attached(_BIG.get(text, text), b=below, t=above)
        case tree.Grid("binomial", rows):
            return f"binom({write(rows[0][0])}, {write(rows[1][0])})"
        case tree.Grid("cases", rows):
            return f"cases({', '.join(' & quad '.join(map(write, cells)) for cells in rows)})"
        case tree.Grid(_, rows):
            return f"mat({'; '.join(', '.join(map(write, cells)) for cells in rows)})"


def _glyph(glyph: Glyph) -> str:
    text = glyph.text
    match glyph.style:
        case "bold":
            return f"bold(upright({text}))" if text.isascii() else f"bold({text})"
        case "calligraphic":
            return f"cal({text})"
        case "name" if len(text) == 1 and text.isalpha():
            return f"upright({text})"
        case "name" | "words":
            # Typst itself leaves a space between a string and its neighbours.
            return f"upright({string(text.strip())})"
        case "bold name":
            return f"bold(upright({string(text)}))"
        case "operator":
            return f"op({string(text)})"
        case "sign":
            return _SIGNS.get(text) or _escaped(text)
    return text


def _escaped(character: str) -> str:
    return f"\\{character}" if character.isascii() else character


def _attached(base: str, **scripts: Node | None) -> str:
    given = [f"{place}: {write(script)}" for place, script in scripts.items() if script is not None]
    return f"attach({', '.join([base, *given])})"
