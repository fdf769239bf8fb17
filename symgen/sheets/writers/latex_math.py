"""The layout tree as LaTeX."""

import re

from symgen.sheets import tree
from symgen.sheets.tree import Glyph, Node
from symgen.sheets.writers.latex_text import SIGNS, escape

BUILT_IN = {"log", "ln", "exp", "min", "max", "det", "arg", "sin", "cos", "tan", "cot", "sec", "csc"}
BUILT_IN |= {"sinh", "cosh", "tanh", "coth", "arcsin", "arccos", "arctan"}
_DELIMITERS = {"{": r"\{", "}": r"\}", "⌊": r"\lfloor", "⌋": r"\rfloor", "⌈": r"\lceil", "⌉": r"\rceil"}
_WORD_INFIXES = {"mod": r"\bmod", "and": r"\text{ and }", "or": r"\text{ or }"}
_WORD_INFIXES |= {"∣": r"\mid", "∼": r"\sim", "∝": r"\propto", "±": r"\pm", "⊗": r"\otimes"}
_WORD_INFIXES |= {"∼a": r"\overset{a}{\sim}", "→d": r"\xrightarrow{d}", "→p": r"\xrightarrow{p}"}
_BIG = {"arg max": r"\mathop{\mathrm{arg\,max}}", "arg min": r"\mathop{\mathrm{arg\,min}}"}


class LatexMath:
    def write(self, node: Node, script: bool = False) -> str:
        match node:
            case Glyph():
                return self._glyph(node)
            case tree.Infix(text, kind):
                sign = _WORD_INFIXES.get(text) or SIGNS.get(text, text)
                return sign if script or kind == "prefix" else f"{sign} " if text in ",;" else f" {sign} "
            case tree.Spacing(kind):
                return r"\," if kind == "thin" else "" if script else " "
            case tree.Row(items):
                return _concatenate(*(self.write(item, script) for item in items))
            case tree.Fraction(top, bottom):
                return rf"\frac{{{self.write(top)}}}{{{self.write(bottom)}}}"
            case tree.Scripts(base, sub, sup):
                return self.write(base, script) + self._scripts(sub, sup)
            case tree.Radical(body):
                return rf"\sqrt{{{self.write(body, script)}}}"
            case tree.Accent(body, mark):
                wide = isinstance(body, Glyph) and len(body.text) > 1
                command = {"hat": "widehat", "bar": "overline"}[mark] if wide else mark
                return rf"\{command}{{{self.write(body)}}}"
            case tree.Fence():
                return self._fence(node, script)
            case tree.Bracket(text, opens, tall):
                size = (r"\bigg" if tall else r"\big") + ("l" if opens else "r")
                return size + _DELIMITERS.get(text, text)
            case tree.BigOperator(text, below, above):
                return (_BIG.get(text) or SIGNS.get(text, rf"\{text}")) + self._scripts(below, above)
            case tree.Grid():
                return self._grid(node)

    def words(self, text: str, command: str = "text") -> str:
        return rf"\{command}{{{escape(text)}}}"

    def operator(self, name: str) -> str:
        return rf"\operatorname{{{name}}}"

    def _glyph(self, glyph: Glyph) -> str:
        text = glyph.text
        is_plain = text.isascii() and text.isalnum()
        match glyph.style:
            case "bold":
                return rf"\mathbf{{{text}}}" if is_plain else rf"\boldsymbol{{{SIGNS[text]}}}"
            case "calligraphic":
                return rf"\mathcal{{{text}}}"
            case "name":
                return rf"\mathrm{{{text}}}" if is_plain else self.words(text)
            case "bold name":
                return rf"\mathbf{{{text}}}" if is_plain else self.words(text, "textbf")
            case "operator":
                return rf"\{text}" if text in BUILT_IN else self.operator(text if is_plain else self.words(text))
            case "words":
                return self.words(text)
        if text == "𝔼":
            return r"\mathbb{E}"
        return r" \,\|\, " if text == "‖" else SIGNS.get(text, text.replace("′", "'"))

    def _scripts(self, sub: Node | None, sup: Node | None) -> str:
        written = ""
        for mark, part in (("_", sub), ("^", sup)):
            if part is not None:
                text = self.write(part, script=True)
                is_token = re.fullmatch(r"\w|\\[A-Za-z]+", text)
                written += text if set(text) == {"'"} else mark + (text if is_token else f"{{{text}}}")
        return written

    def _fence(self, fence: tree.Fence, script: bool) -> str:
        left, right = (_DELIMITERS.get(side, side) for side in (fence.left, fence.right))
        if tree.is_tall(fence.body):
            left, right = rf"\left{left}", rf"\right{right}"
        elif left == "|":
            left, right = r"\lvert", r"\rvert"
        return _concatenate(left, self.write(fence.body, script), right)

    def _grid(self, grid: tree.Grid) -> str:
        rows = [[self.write(cell) for cell in cells] for cells in grid.rows]
        if grid.kind == "binomial":
            return rf"\binom{{{rows[0][0]}}}{{{rows[1][0]}}}"
        environment = "cases" if grid.kind == "cases" else "pmatrix"
        has_tall_cells = any(map(tree.is_tall, tree.children(grid)))
        body = (r" \\[1ex] " if has_tall_cells else r" \\ ").join(map(" & ".join, rows))
        return rf"\begin{{{environment}}} {body} \end{{{environment}}}"


class WebMath(LatexMath):
    """For MathJax and KaTeX inside Markdown, where GitHub eats a backslash before punctuation."""

    _SAFE = {r"\,": r"\thinspace ", r"\{": r"\lbrace ", r"\}": r"\rbrace ", r"\|": r"\Vert ", "*": r"\ast "}
    _SAFE |= {"<": r"\lt ", ">": r"\gt "}
    # Neither renderer reads escapes inside \text, so full-width twins stand in for the active characters.
    _TWINS = str.maketrans("_&%#$\\{}~^*<>`|[]", "＿＆％＃＄＼｛｝～＾＊＜＞｀｜［］")

    def formula(self, node: Node) -> str:
        source = re.sub(r"\\\\|\\[,{}|]|[*<>]", lambda found: self._SAFE.get(found[0], found[0]), self.write(node))
        # After punctuation an underscore could open emphasis, unless a space follows it.
        return re.sub(" +", " ", re.sub(r"(?<=[})\]])_", "_ ", source)).strip()

    def words(self, text: str, command: str = "text") -> str:
        return rf"\{command}{{{text.translate(self._TWINS)}}}"

    def operator(self, name: str) -> str:
        # GitHub refuses \operatorname.
        return rf"\mathop{{\mathrm{{{name}}}}}\nolimits"


def _concatenate(*parts: str) -> str:
    source = ""
    for part in parts:
        ends_in_command = part[:1].isalnum() and re.search(r"\\[A-Za-z]+$", source[-20:])
        source += f" {part}" if ends_in_command else part
    return source
