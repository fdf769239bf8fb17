"""The names that the engine brings in. None of them collides with the user's, or with another."""

from collections.abc import Collection, Iterable
from itertools import chain, count
from typing import Literal

import sympy as sp

from symgen.algebra.indexed import Index
from symgen.record.sheet import Belonging, Decoration, Vocabulary

Mark = Literal["hat", "hat0", "bar", "differential", "old", "new"]


class Namer:
    def __init__(self, taken: Iterable[str], observed: Iterable[str], size: str | None = None) -> None:
        """`size` is the name of the sample size, if the user has given it one."""
        self._observed, self._taken = frozenset(observed), set(taken)
        self._marked: dict[tuple[str, Mark], str] = {}
        self._kept: dict[object, str] = {}
        self._owners: dict[str, tuple[str, str]] = {}
        self._letters: list[sp.Symbol] = []
        self._free: dict[Index, sp.Symbol] = {}
        self.n = sp.Symbol(size or self.fresh("n", "N", "m"), integer=True)
        self.i = sp.Symbol(self.fresh("i", "t", "s"), integer=True)

    @property
    def vocabulary(self) -> Vocabulary:
        decorations = {name: Decoration(*key) for key, name in self._marked.items()}
        pairs = list(self._owners.values())
        letters = [letter for letter, _ in set(pairs)]
        ambiguous = {owner for letter, owner in pairs if letter in self._taken or letters.count(letter) > 1}
        belongings = {
            name: Belonging(letter, owner if owner in ambiguous else None, pairs[:k].count((letter, owner)))
            for k, (name, (letter, owner)) in enumerate(self._owners.items())
        }
        return Vocabulary(self.n.name, self._observed, decorations, belongings, self._kept.get("iteration", "t"))

    @property
    def iteration(self) -> sp.Symbol:
        return sp.Symbol(self.kept("iteration", "t", "k", "m", "h"))

    def adopt(self, other: "Namer") -> None:
        """Take over the marked names of a derivation whose steps this one shows."""
        self._marked = other._marked | self._marked
        self._taken |= set(other._marked.values())

    def belongs(self, name: str, letter: str, owner: str) -> None:
        """Show a name as that letter, with its variable as a subscript only if that is needed to tell it apart."""
        self._owners[name] = letter, owner

    def fresh(self, *wishes: str) -> str:
        """The first of these names that nothing else has."""
        numbered = (f"{wishes[0]}_{k}" for k in count(1))
        name = next(name for name in chain(wishes, numbered) if name not in self._taken)
        self._taken.add(name)
        return name

    def kept(self, key: object, *wishes: str) -> str:
        """A fresh name the first time, and the same one whenever the key comes again."""
        if key not in self._kept:
            self._kept[key] = self.fresh(*wishes)
        return self._kept[key]

    def marked(self, name: str, mark: Mark) -> str:
        if (name, mark) not in self._marked:
            self._marked[name, mark] = self.fresh(f"{name}_{mark}")
        return self._marked[name, mark]

    def free(self, index: Index) -> sp.Symbol:
        if index not in self._free:
            self._free[index] = self._letter(self._free.values())
        return self._free[index]

    def bound(self, size: sp.Expr | None, in_use: Collection[sp.Symbol]) -> sp.Symbol:
        """The letter that usually runs over this range, unless it is in use."""
        usual = [letter for index, letter in self._free.items() if index.size == size and letter not in in_use]
        others = [letter for index, letter in self._free.items() if index.size != size]
        return usual[0] if usual else self._letter([*in_use, *others])

    def _letter(self, in_use: Collection[sp.Symbol]) -> sp.Symbol:
        if all(letter in in_use for letter in self._letters):
            self._letters.append(sp.Symbol(self.fresh("j", "k", "l", "s", "t", "u"), integer=True))
        return next(letter for letter in self._letters if letter not in in_use)
