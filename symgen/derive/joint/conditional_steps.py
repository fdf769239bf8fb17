"""How a conditional is read off the log-joint: the terms that hold the variable, the form that they have, and its name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatchmethod

import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import Before, Term, at_indices, occurrences, total
from symgen.derive.joint.statement import copy_of, density
from symgen.record.iteration import Define, Normalise, Statement
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Between, Call, Expected, Given, InOrder, Probability, Words
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.chains import GaussianChain, LabelChain
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.labels import Enumerated
from symgen.solve.conditionals.split import Split
from symgen.solve.conditionals.statistics import ByIdentity, OfNumber

CONSTANT, REST = Words("const"), Words("rest")


def defined(write: TensorWriter, statements: Sequence[Statement]) -> list[Line]:
    """The closed forms among the statements."""
    lines = []
    for own in statements:
        if isinstance(own, Define):
            lines.append(write.equation(own.name, own.value))
        elif isinstance(own, Normalise):
            for name, logit in zip(own.names, own.logits, strict=True):
                left, count, exponent, log_total = write.together(
                    name, own.count, logit, own.log_total, letters=write.letters_for(name.indices), axes=()
                )
                shown = sp.exp(log_total.args[0])
                lines.append(
                    line(
                        left,
                        "=",
                        count * sp.exp(exponent, evaluate=False) / log_total.func(shown, sp.exp(log_total.args[1])),
                    )
                )
    return lines


@dataclass(frozen=True)
class ConditionalSteps:
    write: TensorWriter
    section: str
    rule: str
    averaged: Sequence[sp.Basic] = ()
    """For a variational factor, the variables whose expectations are taken."""
    is_factor: bool = False
    given: Sequence[sp.Basic] = (REST,)
    needed: frozenset[sp.Symbol] | None = None
    """The expectations that other steps use. A sampler uses none."""

    def of(self, own: Conditional, natural: Sequence[Statement]) -> list[Step]:
        recognition, result, extra = self._recognised(own)
        steps = [self._terms(own), Step(self.section, "recognised", recognition, tuple(result), detail=Detail.BRIEF)]
        if lines := [*defined(self.write, natural), *extra]:
            averaging = "Its parameters are linear in the statistics of {}, so those take their expectations:"
            reason = say(averaging, listing(self.averaged)) if self.averaged else ("Reading off the coefficients,",)
            steps.append(result_step(self.section, self.rule, reason, lines))
        moments = [s for s in own.derived if isinstance(s, Define) and symbol_of(s.name) in (self.needed or ())]
        if moments and not isinstance(own, Gaussian):
            reason = "The expectations that the other steps need are derivatives of its log-partition function:"
            steps.append(result_step(self.section, self.rule, reason, defined(self.write, moments)))
        return steps

    def _subject(self, own: Conditional) -> sp.Basic:
        kernel = own.kernel
        copies = [index for index in kernel.node.indices if index in kernel.copies]
        is_vector = kernel.node.public.is_Matrix and isinstance(own, Gaussian | GaussianChain)
        return copy_of(
            self.write,
            own.node,
            None
            if is_vector
            and (kernel.block or kernel.lag is not None)
            and len(kernel.block) == len(kernel.node.indices) - kernel.node.plates
            else copies,
        )

    def _conditioned(self, own: Conditional) -> list[sp.Basic]:
        letters = self.write.letters_for(own.kernel.copies)
        labels = {
            entry.free_symbols and symbol_of(entry): sp.Eq(
                *self.write.together(entry, index, axes=(), letters=letters), evaluate=False
            )
            for index, entry in own.kernel.labels.items()
        }
        outer = [labels.get(node.symbol, copy_of(self.write, node)) for node in own.setting.outer]
        return [*outer, *(() if self.is_factor else self.given)]

    def _density(self, own: Conditional) -> sp.Expr:
        return density(self.write, [self._subject(own)], self._conditioned(own), "q" if self.is_factor else "p")

    def _left(self, own: Conditional) -> sp.Basic:
        given = self._conditioned(own)
        return Given(self._subject(own), *given) if given else self._subject(own)

    def _terms(self, own: Conditional) -> Step:
        kernel, write = own.kernel, self.write
        expr, letters = kernel.expr, write.letters_for(kernel.copies)
        if kernel.lag is not None:
            row = own.node.indices[0]
            expr = expr.xreplace({e: own.node.at(Before(row), *e.indices[1:]) for e in occurrences(expr, kernel.lag)})
            written = write.plain(total([Term(at_indices(expr, kernel.copies, kernel.copies), kernel.copies)]))
            left = density(
                write, [copy_of(write, own.node, ())], self._conditioned(own), "q" if self.is_factor else "p"
            )
        else:
            written, left = write.together(expr, axes=(), letters=letters)[0], self._density(own)
        written = Expected(written) if self.averaged else written
        reason = say(
            "Keep the terms that hold {}:", self._subject(own) if kernel.lag is None else copy_of(write, own.node, ())
        )
        return Step(
            self.section, "terms", reason, (line(sp.log(left), "=", InOrder(*sp.Add.make_args(written), CONSTANT)),)
        )

    def _distributed(
        self, own: Conditional, name: str, *arguments: sp.Basic, left: sp.Basic | None = None, note: Prose = ()
    ) -> Line:
        return line(
            left or self._left(own),
            "distributed",
            Call(Words(name[0].upper() + name[1:]), sp.Tuple(*arguments), sp.Tuple()),
            note=note,
        )

    @singledispatchmethod
    def _recognised(self, own: Conditional) -> tuple[Prose, list[Line], list[Line]]:
        """The words, the lines before the natural parameters, and those after."""
        how = (
            "Slice sampling draws from it, as that needs no normalising constant."
            if own.setting.sampled
            else "It is a density of one number, so quadrature gives its normalising constant and its expectations."
        )
        return (f"These terms fit no standard integral. {how}",), [], []

    @_recognised.register
    def _(self, own: Gaussian) -> tuple[Prose, list[Line], list[Line]]:
        write, kernel = self.write, own.kernel
        letters = write.letters_for(kernel.copies)
        closed = [s for s in own.derived if isinstance(s, Define)]
        covariance = 1 / own.precision if own.is_cut else own.covariance
        (mean,), (spread,) = (write.together(part, letters=letters) for part in (own.centre, covariance))
        entry, primed = own.node.entry, at_indices(own.node.entry, kernel.block, own.primed)
        pull = own.whole_precision * at_indices(own.centre, kernel.block, own.primed)
        if own.shared == 1 and not own.shared_matrices and own.centre == own.mean or own.is_cut:
            square = total(
                [
                    Term(own.linear * entry, kernel.block),
                    Term(-entry * own.precision * primed / 2, kernel.block + own.primed),
                ]
            )
            words = say(
                "They are quadratic, of the form {}. Completing the square gives a normal distribution",
                write.together(square, axes=(), letters=letters)[0],
            )
        else:
            words = say(
                "They are quadratic in {}. Completing the square gives a normal distribution", self._subject(own)
            )
        note: Prose = ()
        if own.is_cut:
            ends = [write.together(end, axes=(), letters=letters)[0] for end in (kernel.space.low, kernel.space.high)]
            lower, upper = (
                sp.Symbol(write.names.kept((side, own.node.name), f"{side}_{own.node.name}")) for side in "LU"
            )
            words += (", cut off where the steps in the density make it zero",)
            drawn = self._distributed(own, "normal", mean, spread, note=say("restricted to {}", Between(lower, upper)))
            return (*words, "."), [drawn, line(lower, "=", ends[0]), line(upper, "=", ends[1])], defined(write, closed)
        return (*words, "."), [self._distributed(own, "normal", mean, spread, note=note)], defined(write, closed)

    @_recognised.register
    def _(self, own: ByIdentity) -> tuple[Prose, list[Line], list[Line]]:
        write, letters = self.write, self.write.letters_for(own.kernel.copies)
        kernel = own.in_arrays(own.integrand.log_kernel)
        form = write.together(total([Term(kernel)]), axes=(), letters=letters)[0]
        values, left = list(own.constants.values()), None
        if isinstance(own, OfNumber) and (inner := own.in_arrays(own.integrand.inner)) != own.node.entry:
            shown = write.together(inner, axes=(), letters=letters)[0]
            left = Given(shown, *given) if (given := self._conditioned(own)) else shown
        written = [
            write.together(
                sp.S(value),
                letters=letters
                if own.node.space.definite or isinstance(own, OfNumber)
                else write.letters_for(own.kernel.axes),
            )[0]
            for value in values
        ]
        name = own.name
        if name == "Gaussian":
            name, written = "normal", [written[1], 1 / written[0]]
        elif name == "Wishart":
            written[1] = sp.Inverse(written[1]) if written[1].is_Matrix else written[1]
        elif name == "Dirichlet":
            base, indices = written[0].base, written[0].indices[:-1]
            written = [base[indices] if indices else base.label]
        words = say(
            f"They have the form {{}}, which is the kernel of {'an' if name[0] in 'aeiou' else 'a'} {name} distribution.",
            form,
        )
        closed = [s for s in own.derived if isinstance(s, Define) and s.name in own.constants.values()]
        return words, [self._distributed(own, name, *written, left=left)], defined(write, closed)

    @_recognised.register
    def _(self, own: Enumerated) -> tuple[Prose, list[Line], list[Line]]:
        letters = self.write.letters_for((*own.kernel.copies, own.index))
        chance, entry, value = self.write.together(
            own.probabilities, own.node.entry, own.value(own.index), axes=(), letters=letters
        )
        event = sp.Eq(entry, value, evaluate=False)
        given = self._conditioned(own)
        left = density(self.write, [event], given, "q") if self.is_factor else Probability(Given(event, *given))
        log_total = self.write.together(own.log_total, axes=(), letters=letters)[0]
        if isinstance(own, LabelChain):
            words = say(
                "Each row adds a term in its own label, and one in the move from the label before. So the labels form a "
                "Markov chain, and the forward-backward recursions give {} and the pairs' {}, from",
                line(left, "=", chance),
                self.write.plain(own.pairs),
            )
            return words, [], []
        words = say(
            "It has finitely many values, so take the exponential of the terms at each, and divide by their total {}.",
            sp.exp(log_total.args[0]),
        )
        return words, [line(left, "=", chance)], []

    @_recognised.register
    def _(self, own: GaussianChain) -> tuple[Prose, list[Line], list[Line]]:
        (row, *_), axis = own.node.indices, own.axis
        now, other = own.node.entry, at_indices(own.node.entry, axis[:1], axis[1:])
        before, other_before = (entry.xreplace({row: Before(row)}) for entry in (now, other))
        own_block, earlier_block, cross, linear, earlier = own.blocks
        parts = [
            Term(linear * now, axis[:1]),
            Term(earlier * before, axis[:1]),
            Term(-now * own_block * other / 2, axis),
            Term(-before * earlier_block * other_before / 2, axis),
            Term(now * cross * other_before, axis),
        ]
        words = say(
            "Row {} adds a quadratic in two neighbouring states, {}. So all the states together are normal, with a "
            "precision that is block tridiagonal:",
            self.write.i,
            self.write.together(total(parts), axes=(), letters=self.write.letters_for([row]))[0],
        )
        return words, [], []


def split_steps(
    write: TensorWriter, split: Split, natural: Sequence[Statement], rule: str, is_sampled: bool
) -> list[Step]:
    section, own = "Splitting the counts", split.normalise
    blocked = write.plain(total([split.original]))
    parts = listing([write.together(name, axes=(), letters=write.letters_for(name.indices))[0] for name in own.names])
    opening = say("The term {} holds a sum inside a logarithm, which blocks every conditional in it.", blocked)
    if is_sampled:
        how = say(
            " Split each count among the terms of the sum, as {}. With those as further variables, it becomes", parts
        )
        closing = "Given the rest, the parts of a count are multinomial. Their means are"
    else:
        how = say(
            " Split each count among the terms of the sum, as {}. By Jensen's inequality it is at least the entropy of the split, plus",
            parts,
        )
        closing = "The bound is tightest for parts in proportion to the terms' geometric means:"
    return [
        Step(section, "split", (*opening, *how), (line(write.plain(total(split.terms))),)),
        result_step(section, rule, closing, defined(write, natural)),
    ]
