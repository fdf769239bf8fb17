"""Constants may be left out of a likelihood, but those that are written must be the right ones."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.logs import as_gammas
from symgen.teach.comparing import agree
from symgen.teach.environments import is_finite
from symgen.teach.glossary import names_in
from symgen.teach.key import Answer, Key
from symgen.teach.reading.tree import Node, number
from symgen.verify.evaluate import mp

MAX_TERMS = 10
MAX_OPERATIONS = 150


class Constants:
    def __init__(self, key: Key) -> None:
        self._key, self._is_product = key, key.question.up_to_factor
        self._moving = {*key.glossary.hats, *key.glossary.multipliers}

    def written_in(self, node: Node) -> Node:
        """The terms, or the factors, that stand alone and hold no parameter."""
        if not any(part.text in (*self._moving, "const") for part in node.walk()):
            return node
        if node.kind in (("mul", "div", "group") if self._is_product else ("add", "neg", "group")):
            return node.having(*map(self.written_in, node.args))
        if node.kind == "over" and node.text == ("prod" if self._is_product else "sum"):
            return node.having(self.written_in(node.args[0]), *node.args[1:])
        return number(int(self._is_product))

    def are_right(self, written: Answer, whole: Answer, nudged: Sequence[Answer]) -> bool:
        """Whether what is written, or else what is missing, is some of the derived constants.

        `nudged` is what is written, with each rounded numeral as far off as it may be.
        """
        key, envs = self._key, self._key.envs[-3:]
        values = [[answer(env) for answer in (written, whole, key.right, *nudged)] for env in envs]
        if None in self._partitions or any(None in row or not is_finite(row) for row in values):
            return True
        if self._is_product:
            values = [[mp.log(abs(value)) for value in row] for row in values]
        slacks = [sum(abs(value - row[0]) for value in row[3:]) for row in values]
        targets = ([row[0] for row in values], [row[2] - row[1] for row in values])
        tables = ([[env.table(term) for term in terms or ()] for env in envs] for terms in self._partitions)
        return any(
            all(map(_is_near, (_chosen(row, choice) for row in table), target, slacks))
            for table in tables
            for choice in product((0, 1), repeat=len(table[0]))
            for target in targets
        )

    @cached_property
    def _partitions(self) -> list[list[sp.Expr] | None]:
        """Also with 2 pi kept whole, as SymPy merges its 2 with the model's other numbers."""
        answer, turn = self._key.question.answer, sp.Dummy(positive=True)
        found = [self._terms(answer)]
        if answer.has(sp.pi) and (terms := self._terms(answer.xreplace({sp.pi: turn / 2}))):
            found.append([term.xreplace({turn: 2 * sp.pi}) for term in terms])
        return found

    def _terms(self, answer: sp.Basic) -> list[sp.Expr] | None:
        """None where there are too many to try."""
        if self._key.glossary.letters or sp.count_ops(answer) > MAX_OPERATIONS:
            return None
        # Only scalar algebra is opened up.
        hidden = {node: sp.Dummy() for node in answer.atoms(sp.Trace, sp.Determinant, MatrixElement)}
        scalar, shown = answer.xreplace(hidden), {dummy: node for node, dummy in hidden.items()}
        terms = [term.xreplace(shown) for term in _terms_of(sp.log(scalar) if self._is_product else scalar)]
        constants = [term for term in terms if not names_in(term) & self._moving]
        return constants if len(constants) <= MAX_TERMS else None


def _is_near(found: Any, expected: Any, slack: Any) -> bool:
    return agree(found, expected, 2e-3, floor=1) or bool(np.all(abs(found - expected) <= slack))


def _chosen(values: list[Any], choice: tuple[int, ...]) -> Any:
    return mp.fsum(value for value, is_kept in zip(values, choice, strict=True) if is_kept)


def _terms_of(expr: sp.Expr) -> list[sp.Expr]:
    """As finely as a student might part them."""
    expr = expr.xreplace({count: as_gammas(count) for count in expr.atoms(sp.binomial)})
    expr = expr.replace(sp.log, lambda arg: sp.expand_log(sp.log(arg), force=True))
    found = []
    for term in sp.Add.make_args(sp.expand(expr, power_exp=False, power_base=False, log=False)):
        sums = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.Sum)]
        parts = _terms_of(sums[0].function) if len(sums) == 1 else []
        found += [term / sums[0] * sp.Sum(part, *sums[0].limits) for part in parts] or [term]
    return found
