"""A sheet, or one formula, as a string."""

from typing import Any, Literal

import sympy as sp

from symgen.record.sheet import Sheet, Vocabulary
from symgen.record.steps import Line, Prose
from symgen.runtime.errors import SymgenError
from symgen.sheets.document import render
from symgen.sheets.figures import embedded
from symgen.sheets.notation import Notation
from symgen.sheets.options import read_options
from symgen.sheets.writers import text_math
from symgen.sheets.writers.html_page import HtmlPage
from symgen.sheets.writers.latex_math import LatexMath
from symgen.sheets.writers.markdown_page import MarkdownPage
from symgen.sheets.writers.slides import latex_page
from symgen.sheets.writers.text_page import TextPage


def latex(sheet: Sheet, **options: Any) -> str:
    """LaTeX source. Figures need files of their own, so only `save` includes them."""
    chosen = read_options(options)
    return render(sheet, latex_page(chosen.slides), chosen)


def markdown(sheet: Sheet, **options: Any) -> str:
    """Markdown with its figures embedded, as a notebook wants it."""
    return render(sheet, MarkdownPage(), read_options(options), lambda picture: embedded(picture, "png"))


def html(sheet: Sheet, **options: Any) -> str:
    """One page with MathML, which carries its figures and its font."""
    return render(sheet, HtmlPage(), read_options(options), embedded)


def text(sheet: Sheet, **options: Any) -> str:
    """Unicode text for a terminal."""
    return render(sheet, TextPage(), read_options(options))


def formula(
    expr: sp.Basic | Line, vocabulary: Vocabulary, format: Literal["latex", "text"] = "latex", **options: Any
) -> str:
    """One expression or line, unbroken and without delimiters."""
    if format not in ("latex", "text"):
        raise SymgenError(f"A formula cannot be written as {format!r}. Give 'latex' or 'text'.")
    shown = expr if isinstance(expr, Line) else sp.sympify(expr, strict=True)
    node = Notation(vocabulary, read_options(options)).inline(shown)
    return (LatexMath().write(node) if format == "latex" else text_math.write(node)).strip()


def prose_text(prose: Prose, vocabulary: Vocabulary, **options: Any) -> str:
    """Words with their formulas, on one line of Unicode text."""
    return TextPage().prose(Notation(vocabulary, read_options(options)).prose(prose))
