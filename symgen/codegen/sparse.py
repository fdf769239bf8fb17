"""Keep responsibilities as products of small tables, and visit only the counts that are not zero."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.indexed import Delta, Entry, Index, Over, free_indices, fresh_index
from symgen.algebra.nodes import holds, outermost, symbol_of
from symgen.algebra.tensors import Term, indices_of, occurrences, total
from symgen.codegen.printer import Names
from symgen.codegen.tensors import WEIGHTS
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Define, Normalise, Run, Statement, Tabulated

CELLS = sp.Symbol("#cell_count", positive=True)
CELL_ROWS, CELL_COLUMNS = sp.Symbol("#cell_rows"), sp.Symbol("#cell_columns")


class NotSparse(Exception):
    """Some term does not vanish with its count."""


def is_of_lookups(own: Normalise, rows: sp.Expr) -> bool:
    """Whether each term of a label's logit holds its row only through labels, as a word's topic does."""
    (logit, *others), copies = own.logits, indices_of(own.log_total)
    if others or len(copies) != 1 or copies[0].size != rows:
        return False
    tables = [_table(term, own.names[0].indices)[0] for term in sp.Add.make_args(logit)]
    return logit.has(*copies) and not any(table.has(*copies) for table in tables)


def _table(term: sp.Expr, axes: Sequence[Index]) -> tuple[sp.Expr, dict[sp.Expr, Index]]:
    """The term with an index in place of each label that is looked up."""
    picks: dict[sp.Expr, Index] = {}
    for entry in sorted(term.atoms(Entry), key=sp.default_sort_key):
        for label in (j for j in entry.indices if isinstance(j, Entry) and set(free_indices(j)) <= set(axes)):
            picks.setdefault(label, Index(sp.Symbol(f"#{label.name}"), sp.Integer(len(picks))))
    return term.xreplace(picks), picks


def in_tables(own: Normalise, arrays: ArrayNames, names: Names) -> tuple[list[Statement], dict[sp.Expr, sp.Expr]]:
    """exp(a + b)/Z as exp(a) exp(b)/Z: the statements for the tables and for Z, and what then stands for each name."""
    statements: list[Statement] = []
    products, shifts, shared = [], sp.S.Zero, indices_of(own.log_total)
    for name, logit in zip(own.names, own.logits, strict=True):
        groups: dict[tuple[sp.Expr, ...], sp.Expr] = {}
        for term in sp.Add.make_args(logit):
            table, picks = _table(term, name.indices)
            key = (*picks, *(index for index in name.indices if table.has(index)))
            groups[key] = groups.get(key, sp.S.Zero) + term
        product = sp.S.One
        for key, terms in groups.items():
            axes = [j if isinstance(j, Index) else fresh_index(names.count_of(j)) for j in key]
            table, logs = arrays.new("factor", axes, positive=True), terms.xreplace(dict(zip(key, axes, strict=True)))
            # With one sum, each table is scaled so that its products cannot all underflow.
            if len(own.names) == 1 and len(name.indices) == len(shared) + 1 and key[-1:] == name.indices[-1:]:
                shift = arrays.new("shift", axes[:-1])
                statements.append(Run((table, shift), "scaled_exponentials", (Tabulated(logs, tuple(axes)),)))
                shifts += Entry(symbol_of(shift), *key[:-1])
            else:
                statements.append(Define(table, sp.exp(logs)))
            product *= Entry(symbol_of(table), *key)
        products.append(product)
    whole = arrays.new("total", shared, positive=True)
    sums = total(Term(product, name.indices[len(shared) :]) for name, product in zip(own.names, products, strict=True))
    statements.append(Define(whole, sp.Max(sums, sp.Float(1e-300), evaluate=False)))
    inline = {name: own.count * product / whole for name, product in zip(own.names, products, strict=True)}
    return statements, inline | {own.log_total: sp.log(whole) + shifts}


@dataclass(frozen=True)
class NonzeroCells:
    """A table of counts, and the arrays that matter only where it is not zero, as lists over those cells."""

    counts: sp.Expr
    beside: tuple[sp.Symbol, ...]

    def defined(self, statement: Define) -> Define:
        if symbol_of(statement.name) not in self.beside:
            if holds(
                statement.value.xreplace({own: sp.Dummy() for own in outermost(statement.value, Over)}), [self.counts]
            ):
                raise NotSparse
            return statement
        cell = fresh_index(CELLS)
        places = dict(zip(statement.name.indices, (Entry(CELL_ROWS, cell), Entry(CELL_COLUMNS, cell)), strict=True))
        return Define(Entry(statement.name.symbol, cell), statement.value.xreplace(places))

    def summed(self, term: Term) -> Term:
        if not (entries := occurrences(term.body, self.counts)):
            return term
        places = entries[0].indices
        if (
            entries[1:]
            or term.body.xreplace({entries[0]: sp.S.Zero}) != 0
            or not all(isinstance(j, Index) and j.slot >= 0 for j in places)
        ):
            raise NotSparse
        cell = fresh_index(CELLS)
        labels = dict(zip(places, (Entry(CELL_ROWS, cell), Entry(CELL_COLUMNS, cell)), strict=True))
        listed = {Entry(symbol, *places): Entry(symbol, cell) for symbol in (self.counts.symbol, *self.beside)}
        body = term.body.xreplace(listed).xreplace(labels)
        body *= sp.Mul(*(Delta(label, index) for index, label in labels.items() if index not in term.summed))
        body *= Entry(WEIGHTS, labels[places[0]]) if places[0] in term.summed else 1
        return Term(body, (*(index for index in term.summed if index not in labels), cell))
