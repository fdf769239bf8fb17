"""How a symbol's name is shown: Greek letters, subscripts, hats and bars."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from symgen.record.sheet import Vocabulary
from symgen.runtime.errors import SymgenError
from symgen.sheets.alphabet import LETTER_NAMES, SPELLINGS
from symgen.sheets.options import Options
from symgen.sheets.tree import ONE, PLUS, Accent, Fence, Glyph, Node, Scripts, joined, row

DIFFERENTIAL = Glyph("d", "name")
_PARTS = re.compile(r"(?P<head>[^\W\d_]+)(?P<digits>[0-9]*)(?P<subs>(?:_[^\W_]+)*)(?:\^(?P<sup>[^\W_]+|\*))?")


@dataclass(frozen=True)
class Name:
    head: Node
    subs: tuple[Node, ...] = ()
    sup: Node | None = None
    is_differential: bool = False
    is_tagged_mle: bool = False
    outer: Node | None = None
    """A second superscript, outside brackets."""

    def node(self, indices: Sequence[Node] = ()) -> Node:
        subs = [*self.subs, *indices, *([Glyph("MLE", "name")] if self.is_tagged_mle else [])]
        run_together = all(isinstance(sub, Glyph) and sub.style == "letter" for sub in subs) and not self.subs
        run_together &= self.head != _word("chi")  # Its degrees of freedom, and then a tail.
        sub = (row(*subs) if run_together else joined(subs)) if subs else None
        body = Scripts(self.head, sub, self.sup) if sub or self.sup else self.head
        body = Scripts(Fence(body), sup=self.outer) if self.outer else body
        return row(DIFFERENTIAL, body) if self.is_differential else body


class DisplayNames:
    """The names of one sheet."""

    def __init__(self, vocabulary: Vocabulary, options: Options) -> None:
        self.vocabulary = vocabulary
        self._displayed = options.display_names(vocabulary.size)
        self._hats = options.estimate == "hat"
        self._owners: dict[Name, str] = {}

    def shown(self, name: str, bold: bool = False) -> Name:
        if (own := self.vocabulary.belongings.get(name)) and name not in self._displayed:
            subs = (self.shown(own.of).node(),) if own.of else ()
            return self._claim(
                name, Name(_word(own.letter, bold), subs, Glyph("′" * own.primes) if own.primes else None)
            )
        decoration = self.vocabulary.decorations.get(name)
        if decoration is None or name in self._displayed:
            return self._claim(name, _parse(self._displayed.get(name, name), bold))
        plain = self.shown(decoration.of, bold)
        if decoration.mark == "differential":
            return replace(plain, is_differential=True)
        if decoration.mark in ("old", "new"):
            later = (PLUS, ONE) if decoration.mark == "new" else ()
            count = Fence(row(_parse(self.vocabulary.iteration, False).node(), *later))
            return replace(plain, outer=count) if plain.sup else replace(plain, sup=count)
        if decoration.mark == "hat0":
            plain = replace(plain, subs=(*plain.subs, _word("0", False)))
        if decoration.mark != "bar" and not self._hats:
            return replace(plain, is_tagged_mle=True)
        return replace(plain, head=Accent(plain.head, "bar" if decoration.mark == "bar" else "hat"))

    def holds_data(self, expr: sp.Basic) -> bool:
        return any(self._is_data(symbol.name) for symbol in expr.atoms(sp.Symbol, sp.MatrixSymbol))

    def is_size(self, expr: sp.Basic) -> bool:
        return isinstance(expr, sp.Symbol) and expr.name == self.vocabulary.size

    def _is_data(self, name: str) -> bool:
        decoration = self.vocabulary.decorations.get(name)
        return name in self.vocabulary.observed or (decoration is not None and self._is_data(decoration.of))

    def _claim(self, name: str, shown: Name) -> Name:
        """Refuse a renaming that makes two symbols look alike, since the sheet would then be false."""
        owner = self._owners.setdefault(shown, name)
        if owner != name and (display := self._displayed.get(name) or self._displayed.get(owner)):
            raise SymgenError(
                f"The symbols {owner} and {name} would both be shown as {display}. "
                "Give one of them another display name with the option names."
            )
        return shown


def _parse(name: str, bold: bool) -> Name:
    calligraphic = re.match(r"cal_([A-Z])(?![A-Za-z])", name)
    parts = _PARTS.fullmatch(name[4:] if calligraphic else name)
    if parts is None:
        return Name(Glyph(name, "bold name" if bold else "name"))
    head = Glyph(calligraphic[1], "calligraphic") if calligraphic else _word(parts["head"], bold)
    subs = [_word(sub) for sub in (parts["digits"], *parts["subs"].split("_")) if sub]
    if head.style.endswith("name") and any(sub.style == "name" for sub in subs):
        # failure_rate is two words, not a word with a subscript.
        return Name(Glyph(name, head.style))
    return Name(head, tuple(subs), _word(parts["sup"]) if parts["sup"] else None)


def _word(text: str, bold: bool = False) -> Glyph:
    text = SPELLINGS.get(text, text)
    if text in LETTER_NAMES or re.fullmatch("[A-Za-z]", text):
        return Glyph(text, "bold" if bold else "letter")
    if re.fullmatch("[0-9]+", text):
        return Glyph(text, "number")
    return Glyph("∗") if text == "*" else Glyph(text, "bold name" if bold else "name")
