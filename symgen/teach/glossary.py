"""The names that a question has, and how a student may type them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.model.model import Variable
from symgen.record.question import Question
from symgen.record.written import Indicator, Named, Ordered, Subscripted, Written
from symgen.sheets.alphabet import LETTER_NAMES
from symgen.teach.reading.lexicon import Lexicon
from symgen.verify.evaluate import Values

_VARIANTS = {"lambda": ("lamda", "lam", "lmbda"), "lamda": ("lambda",), "phi": ("varphi",)}
_VARIANTS |= {"epsilon": ("varepsilon", "eps"), "theta": ("vartheta",), "varphi": ("phi",), "sigma": ("sig",)}


class Abbreviation(NamedTuple):
    letters: tuple[str, ...]
    meaning: sp.Basic


def name_in(written: sp.Basic) -> str:
    """Of a symbol, a matrix or an array's entry."""
    return str((written.args[0] if indices_of(written) else written).name)


def indices_of(written: sp.Basic) -> tuple[sp.Basic, ...]:
    return written.args[1:] if isinstance(written, sp.Indexed | Subscripted) else ()


def names_in(*written: sp.Basic) -> set[str]:
    return {symbol.name for symbol in sp.Tuple(*written).atoms(sp.Symbol, sp.MatrixSymbol)}


class Glossary:
    def __init__(self, kind: str, question: Question, shown: Mapping[str, str]) -> None:
        question = _with_counts_named(question)
        self.kind = kind
        """The question's name, up to any colon."""
        self.question, self.write, self.model = question, question.write, question.write.model
        self.shown = {**self.model.family.names, **shown}
        self.size = self.write.n.name
        self.hats = {variable.name: self.write.names.marked(variable.name, "hat") for variable in self.model.params}
        self.multipliers = {multiplier.name: multiplier for multiplier in self.write.multipliers.values()}
        self.used = names_in(question.answer)
        self.estimated = set() if question.name.has(Written) else names_in(question.name) & {*self.hats.values()}
        """The hats in the result's name, if it is an estimate."""
        is_of_a_row = not {*question.density_of}.isdisjoint(self.model.columns)
        self.single = {c.name for c in self.model.columns if is_of_a_row or _stands_alone(c, question.answer)}
        """The columns of which the answer takes one observation."""
        self.definitions = dict(self._definitions())
        """By name and number of indices."""
        self._own = [*(variable.name for variable in self.model.variables), self.size, *self.multipliers]
        marked = self.write.names.vocabulary.decorations
        self._own += [name for name in map(name_in, question.meanings) if name not in marked]
        self._own += [name for name, _ in self.definitions]
        vectors = [column.name for column in self.model.columns if column.shape]
        self.stacked = {name.capitalize(): name for name in vectors if name.capitalize() not in self._own}
        """X, for the matrix whose rows are the vectors x_i."""

    @cached_property
    def letters(self) -> tuple[str, ...]:
        """The free indices of the answer, in the order of its name's."""
        name, answer = self.question.name, self.question.answer
        indices = [j for entry in sp.preorder_traversal(name) for j in indices_of(entry)]
        free = sorted((symbol for symbol in _free(answer) if symbol.is_Symbol and symbol.is_integer), key=str)
        letters = dict.fromkeys(str(j) for j in (*indices, *free) if isinstance(j, sp.Symbol))
        return tuple(letter for letter in letters if letter not in self._own)

    @cached_property
    def lexicon(self) -> Lexicon:
        columns = [column.name for column in self.model.columns]
        names, roots = spellings_of(self._own, self.shown)
        names = {name.swapcase(): name for name in (self.size, *columns)} | {c: c for c in self.stacked} | names
        for own, others in self._aliases():
            names = dict.fromkeys(others, own) | names
        arrays = {variable.name for variable in self.model.variables if variable.shape}
        arrays |= {name_in(key) for key in self.question.meanings if not isinstance(key, sp.Symbol)}
        arrays |= {name for name, count in self.definitions if count}
        arrays |= {name for name, multiplier in self.multipliers.items() if getattr(multiplier, "indices", ())}
        observed = {*columns, *self.stacked} - self.single
        letters = tuple(self.shown.get(letter, letter) for letter in self.letters)
        return Lexicon(
            names,
            indexed=frozenset(arrays | observed),
            observed=frozenset(observed),
            letters=letters,
            roots=roots,
            size=self.size,
            asked=frozenset(self.used),
            kind=self.kind,
            labels=frozenset(column.name for column in self.model.columns if column.space.categorical),
            items=len(self.question.answer) if isinstance(self.question.answer, sp.Tuple) else 0,
            has_matrices=any(variable.shape for variable in self.model.variables),
            is_continuous=not any(variable.space.discrete for variable in self.model.data),
        )

    def span(self, letter: str, within: sp.Basic, values: Values) -> range | None:
        """The values that an index takes, from what it indexes or is compared with."""
        spaces = {column.name: column.space for column in self.model.columns}
        for node in sp.preorder_traversal(within):
            if isinstance(node, sp.Indexed | Subscripted):
                name, indices = name_in(node.args[0]), [*map(str, node.args[1:])]
                if letter in indices and (shape := getattr(values.get(name), "shape", ())[indices.index(letter) :]):
                    # A recursion on the row before has nothing to say of the first.
                    looks_back = any(f"{letter} - 1" in map(str, entry.indices) for entry in within.atoms(sp.Indexed))
                    return range(1 + looks_back, shape[0] + 1)
            elif isinstance(node, MatrixElement) and letter in names_in(*node.args[1:]):
                length = node.parent.shape[letter not in names_in(node.args[1])]
                return range(1, int(values.get(str(length), length)) + 1)
            elif isinstance(node, sp.Eq | sp.KroneckerDelta) and letter in map(str, node.args):
                for name in names_in(node) & spaces.keys():
                    high = values.get(str(spaces[name].high), spaces[name].high)
                    last = int(high) if spaces[name].categorical else int(values[name].max())
                    return range(int(spaces[name].low) if spaces[name].low.is_Integer else 0, last + 1)
        return None

    def _aliases(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Books differ on the letters for a multiplier and for a row's responsibilities."""
        shares = [variable.name for variable in self.model.given if variable.space.simplex]
        if len(self.multipliers) == 1:
            yield next(iter(self.multipliers)), ("lambda", "mu", "nu", "alpha", "beta", "eta")
        if len(self.model.columns) == 1:
            yield self.model.columns[0].name, ("data",)
        if self.kind in ("transitions", "forward"):
            yield self.size, ("T",)
        if len(shares) == 1:
            yield shares[0], ("r", "gamma", "w", "tau")

    def _definitions(self) -> Iterator[tuple[tuple[str, int], Abbreviation]]:
        """Later ones take the place of earlier ones."""
        write, (j, k) = self.write, sp.symbols("#j #k", integer=True)
        counted = [v for v in self.model.given + self.model.data if v.space.discrete and v.name not in self.single]
        cells = [sp.IndexedBase(v.name)[write.i] for v in counted if not v.shape]
        pairs = [Indicator(sp.Eq(*pair, evaluate=False)) for pair in zip(cells, (j, k), strict=False)]
        for count in range(1, len(pairs) + 1):
            yield (self.size, count), Abbreviation(("#j", "#k")[:count], sp.Sum(sp.Mul(*pairs[:count]), write.rows))
        for variable in (v for v in counted if len(v.shape) == 1 and not cells and not v.space.categorical):
            yield (self.size, 1), Abbreviation(("#j",), sp.Sum(sp.IndexedBase(variable.name)[write.i, j], write.rows))
        for variable in self.model.params:
            # The other off-diagonal block: Sigma_xy, where there is Sigma_yx.
            head, _, pair = variable.name.partition("_")
            if len(variable.shape) == len(set(pair)) == len(pair) == 2 and variable.public.is_Matrix:
                yield (f"{head}_{pair[::-1]}", 0), Abbreviation((), sp.Transpose(variable.public))
        named = [node.args for node in sp.Tuple(self.question.answer, *self.question.meanings.values()).atoms(Named)]
        for short, meaning in (*named, *(line.terms for line in write.counts.values())):
            indices = getattr(short, "indices", ())
            is_name = isinstance(short, sp.Symbol | sp.Indexed | sp.MatrixSymbol)
            if is_name and all(index.is_Symbol for index in indices) and len(set(indices)) == len(indices):
                yield (name_in(short), len(indices)), Abbreviation(tuple(map(str, indices)), meaning)


def _with_counts_named(question: Question) -> Question:
    """n_k cannot be an array of the name n, as that is the sample size. So it carries its meaning with it."""
    answer, meanings = question.answer, dict(question.meanings)
    for count in [name for name in meanings if name_in(name) == question.write.n.name]:
        meaning = meanings.pop(count)
        named = {
            entry: Named(entry, meaning.xreplace(dict(zip(count.indices, entry.indices, strict=True))))
            for entry in sp.Tuple(answer, *meanings.values()).atoms(sp.Indexed)
            if entry.base == count.base
        }
        answer, meanings = answer.xreplace(named), {name: value.xreplace(named) for name, value in meanings.items()}
    return replace(question, answer=answer, meanings=meanings)


def spellings_of(own: Sequence[str], shown: Mapping[str, str]) -> tuple[dict[str, str], dict[str, tuple[str, int]]]:
    """A Lexicon's names and roots."""
    names = {spelling: name for name in own for spelling in _variants(name)} | {_spelled(name): name for name in own}
    roots = {}
    for name in (name for name in own if name in shown):
        display = _spelled(shown[name])
        if power := re.fullmatch(r"(\w+)\^(\d)", display):
            roots[power[1]] = (name, int(power[2]))
        else:
            names |= dict.fromkeys((display, *_variants(display)), name)
    return names, {root: power for root, power in roots.items() if root not in names}


def _free(written: sp.Basic) -> set[sp.Basic]:
    """SymPy does not know that the index of a maximum over the rows is bound."""
    if isinstance(written, sp.Symbol):
        return {written}
    found = set[sp.Basic]().union(*map(_free, written.args))
    if isinstance(written, sp.Sum | sp.Product):
        return found - set(written.variables)
    kind = type(written).__name__
    return (
        found - {written.args[1 if kind == "MatrixSum" else -1]} if kind.startswith(("Sample", "MatrixSum")) else found
    )


def _stands_alone(column: Variable, written: sp.Basic) -> bool:
    if isinstance(written, Subscripted | Ordered):
        return False
    if isinstance(written, sp.Indexed):
        is_own = written.base.name == column.name and len(written.indices) == len(column.shape)
        return is_own or any(_stands_alone(column, index) for index in written.indices)
    if isinstance(written, sp.Symbol | sp.MatrixSymbol):
        return written.name == column.name and isinstance(written, sp.MatrixSymbol) == bool(column.shape)
    return any(_stands_alone(column, arg) for arg in written.args)


def _spelled(name: str) -> str:
    return "".join(LETTER_NAMES.get(character, character) for character in name)


def _variants(name: str) -> list[str]:
    name = _spelled(name)
    head, mark, tail = name.partition("_")
    joined = [name.replace("_", "")] if len(tail) == 1 else []
    return [
        *(other + mark + tail for other in _VARIANTS.get(head, ())),
        *joined,
        re.sub(r"(?<=[a-z])(?=\d)", "_", name),
    ]
