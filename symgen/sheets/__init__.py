"""Derivation sheets, as PDF, LaTeX, HTML, Markdown and terminal text."""

from symgen.sheets.options import Options
from symgen.sheets.saving import save
from symgen.sheets.strings import formula, html, latex, markdown, text

__all__ = ["Options", "formula", "html", "latex", "markdown", "save", "text"]
