"""The steps from a Lagrangian to its dual, and from inner products to a kernel."""

from functools import cached_property

import sympy as sp

from symgen.algebra.indexed import generic_indices, substituted
from symgen.algebra.nodes import holds
from symgen.algebra.tensors import InverseEntry, Term, indices_of, terms_of, total
from symgen.derive.risk.notation import RiskNotation, plain_step
from symgen.record.steps import Line, Prose, Step, line, listing, result_step, say
from symgen.record.written import Call
from symgen.solve.risk.duality import Dual, with_gram
from symgen.solve.risk.programme import Programme

DUAL, KERNEL = "The dual", "Kernels"


class DualSteps:
    def __init__(self, notation: RiskNotation, programme: Programme, dual: Dual) -> None:
        self._say, self._write, self._own, self._dual = notation, notation.write, programme, dual
        self.is_implicit = bool(dual.left)
        self._spare = {unknown: own for unknown in dual.balances if (own := dual.absorbed(unknown))}
        observed = programme.joint.having("data", "given")
        self._vector = next((node for node in observed if programme.feature_size in node.sizes), None)

    @cached_property
    def gram(self) -> sp.Expr:
        letter = self._write.names.fresh("K", "G", "Gamma")
        return self._write.arrays.new(letter, generic_indices([self._own.joint.rows] * 2))

    def estimate_line(self, unknown: sp.Expr) -> Line:
        name, value = self._say.shaped_like(unknown, self._dual.estimates[unknown])
        return line(name, "=", value)

    def estimates(self, section: str) -> list[Step]:
        if not (dual := self._dual).estimates:
            return []
        lines = [self._write.equation(own.name, own.value) for own in dual.definitions]
        lines += map(self.estimate_line, reversed(dual.estimates))
        words = say("The conditions for {} are linear. Solve them", self._say.names(list(dual.estimates)))
        has_inverse = sp.Tuple(*dual.estimates.values()).has(InverseEntry)
        words += (", where the matrix has an inverse:" if has_inverse else ":",)
        return [result_step(section, "estimate", words, lines)]

    def constraints(self) -> list[Line]:
        found, multipliers = [], [own.multiplier for own in self._own.conditions]
        for unknown, balance in self._dual.balances.items():
            spare = self._spare.get(unknown)
            rest = balance + spare.multiplier if spare else balance
            taken = -total(term for term in terms_of(rest) if term.body.could_extract_minus_sign())
            is_bound = spare or not holds(rest + taken, multipliers)
            sides = (taken, rest + taken) if is_bound else (rest, sp.S.Zero)
            found.append(self._say.relation(*sides, "<=" if spare else "="))
        found += [line(self._say.gradient_line(unknown).terms[1], "=", 0) for unknown in self._dual.left]
        signed = (own for own in self._own.conditions if own.relation != "=" and own not in self._spare.values())
        return [*found, *map(self._say.not_negative, signed)]

    @cached_property
    def _with_kernel(self) -> sp.Expr | None:
        if self._vector is None or not self._own.conditions or self._dual.left or self._dual.definitions:
            return None
        found = with_gram(self._dual.value, self._vector.entry, self.gram)
        return self._say.in_order(found) if found is not None and found.has(self.gram.symbol) else None

    @cached_property
    def _inner_product(self) -> tuple[sp.Expr, sp.Expr]:
        """An entry of the Gram matrix, and what it stands for."""
        assert (vector := self._vector)
        column = vector.indices[1]
        product = total([Term(sp.Mul(*(vector.at(row, column) for row in self.gram.indices)), (column,))])
        entry, product = self._say.each(self.gram, product)
        return entry, product

    @cached_property
    def value(self) -> sp.Expr:
        if self._with_kernel is None:
            return self._say.in_order(self._dual.value)
        entry, product = self._inner_product
        entries = (own for own in self._with_kernel.atoms(sp.Indexed) if own.base == entry.base)
        meanings = {own: product.xreplace(dict(zip(entry.indices, own.indices, strict=True))) for own in entries}
        return self._with_kernel.xreplace(meanings)

    def dual(self) -> list[Step]:
        dual, own, notation = self._dual, self._own, self._say
        if not (dual.balances or dual.estimates) or not (own.is_convex or own.is_quadratic):
            return []
        opening = say(
            "The dual function {} is the least value of {} over {}. It is never above the minimum of {}.",
            *(notation.D, notation.L, notation.names(own.unknowns), notation.J),
        )
        linear = (
            say(
                "As {} is linear in {}, its least value is finite only where {} zero, and those terms then drop out.",
                notation.L,
                notation.names(list(dual.balances)),
                "those derivatives are" if len(dual.balances) > 1 else "that derivative is",
            )
            if dual.balances
            else ()
        )
        words: Prose = ("Put in the solution, and maximise" if dual.estimates else "Maximise what is left,",)
        opened, reduced = self._by_degree()
        if dual.left:
            wolfe = "No closed form was found for {}, so keep the stationarity condition, as in Wolfe's dual. Maximise"
            words = say(wolfe, notation.names(dual.left))
        return [
            plain_step(DUAL, opening),
            *opened,
            *[plain_step(DUAL, linear)] * bool(dual.balances),
            *self.estimates(DUAL),
            *reduced,
            result_step(DUAL, "dual", words, [line(notation.D, "=", self.value)]),
            *[plain_step(DUAL, "subject to", *lines) for lines in [self.constraints()] if lines],
            *(plain_step(DUAL, remark) for remark in self._remarks()),
        ]

    def _by_degree(self) -> tuple[list[Step], list[Step]]:
        """The Lagrangian multiplied out, and what is left of it where it is least."""
        dual, own, notation = self._dual, self._own, self._say
        if dual.left or not dual.estimates or not own.conditions or (parts := dual.by_degree()) is None:
            return [], []
        constant, linear, quadratic = parts
        whole = line(notation.L, "=", notation.in_order(quadratic, linear, constant))
        first_degree = terms_of(substituted(linear, dict.fromkeys(dual.balances, sp.S.Zero)))
        sides = (
            total(term.times(factor) for term in terms)
            for terms, factor in ((terms_of(quadratic), 2), (first_degree, -1))
        )
        twice, paired = map(notation.in_order, sides)
        words = say(
            "Take the inner product of {} with {}:",
            *(
                ("each stationarity condition", "its unknown, and add")
                if len(dual.estimates) > 1
                else ("the stationarity condition", notation.names(list(dual.estimates)))
            ),
        )
        least = line(
            notation.D, "=", notation.in_order(constant, total(term.times(-1) for term in terms_of(quadratic)))
        )
        return [plain_step(DUAL, "Multiplied out,", whole)], [
            plain_step(DUAL, words, line(paired, "=", twice)),
            plain_step(DUAL, "So the Lagrangian becomes", least),
        ]

    def _remarks(self) -> list[Prose]:
        spare = [self._say.each(own.multiplier)[0] for own in self._spare.values()]
        dropped = "Eliminating {}, which cannot be negative, has turned a condition of stationarity into an inequality."
        by_row = [own.multiplier for own in self._own.conditions if own.key.startswith("alpha") and own.relation != "="]
        shaped = [v for v, value in self._dual.estimates.items() if v in self._own.params and holds(value, by_row)]
        support = (
            "By complementary slackness, {} for an observation whose constraint has room to spare. So {} depends only "
            "on the others, the support vectors."
        )
        zeros = listing([line(self._say.each(multiplier)[0], "=", 0) for multiplier in by_row])
        remarks = [say(dropped, listing(spare))] if spare else []
        remarks += [say(support, zeros, self._say.names(shaped))] if shaped else []
        lost = [unknown for unknown in self._dual.balances if unknown in self._own.params]
        if lost and (bounds := [own for own in self._own.conditions if own.relation != "="]):
            tight = [
                say("{} wherever {}", line(high, "=", low), line(multiplier, ">", 0))
                for multiplier, low, high in (self._say.each(own.multiplier, own.lower, own.upper) for own in bounds)
            ]
            words = "The dual does not hold {}, but complementary slackness recovers it: {}."
            remarks.append(say(words, self._say.names(lost), listing(tight)))
        return remarks

    def kernel(self) -> list[Step]:
        own, notation, vector = self._own, self._say, self._vector
        if vector is None or own.risk.is_likelihood or own.risk.whole_penalty == 0:
            return []
        if self._with_kernel is None:
            words = (
                "The vectors {} enter only through inner products. So they may be features that are never computed, "
                "with a kernel for their inner product."
            )
            return [plain_step(KERNEL, say(words, notation.whole(vector.entry)))]
        entry, product = self._inner_product
        lines, vectors = [line(notation.D, "=", self._with_kernel)], self._dual.estimates.items()
        if (prediction := own.risk.prediction) is not None:
            solved = substituted(prediction, {unknown: value for unknown, value in vectors if indices_of(unknown)})
            if (by_kernel := with_gram(solved, vector.entry, self.gram)) is not None:
                lines.append(line(notation.each(prediction)[0], "=", notation.each(by_kernel)[0]))
        also = ", and so does the predictor" if lines[1:] else ""
        opening = say("The dual holds the vectors only in the inner products {}{}:", line(entry, "=", product), also)
        rows = (notation.row_of(vector.entry, letter) for letter in entry.indices)
        kernel = Call(sp.Symbol(self._write.names.fresh("k", "kappa")), sp.Tuple(*rows), sp.Tuple())
        closing = say(
            "So any positive semidefinite kernel may stand in, as {}. It is the inner product of features that are "
            "never computed.",
            line(entry, "=", kernel),
        )
        return [result_step(KERNEL, "kernel", opening, lines), plain_step(KERNEL, closing)]
