"""Derivation sheets, as PDF, LaTeX, Markdown and terminal text."""

from symgen.sheets.options import Options
from symgen.sheets.saving import save
from symgen.sheets.strings import formula, latex, markdown, text

__all__ = ["Options", "formula", "latex", "markdown", "save", "text"]
