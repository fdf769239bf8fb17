"""How a conditional is read off the log-joint: the terms that hold the variable, their form, and its name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce, singledispatchmethod
from typing import Any, NamedTuple

import sympy as sp

from symgen.algebra.indexed import substituted
from symgen.algebra.integrals.gaussian import stated_normal, stated_truncated
from symgen.algebra.integrals.integrand import Stated
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import Before, Term, at_indices, occurrences, total
from symgen.derive.joint.label_steps import bayes_line, normalised_lines, normaliser
from symgen.derive.joint.symbols import copy_of, density, named, whole
from symgen.record.iteration import Define, Normalise, Statement
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Between, Call, Expected, Given, InOrder, Keyword, Probability, Words
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.chains import GaussianChain, LabelChain
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.labels import Enumerated
from symgen.solve.conditionals.statistics import ByIdentity, DirichletConditional, ScalarConditional
from symgen.solve.conditionals.two_valued import TwoValued

CONSTANT, REST = Words("const"), Words("rest")


class Recognised(NamedTuple):
    """What a kernel is. The lines go before and after those of the natural parameters."""

    words: Prose
    before: Sequence[Line] = ()
    after: Sequence[Line] = ()


@dataclass(frozen=True)
class ConditionalSteps:
    write: TensorWriter
    section: str
    rule: str
    averaged: Sequence[sp.Basic] = ()
    """For a variational factor, the variables whose expectations are taken."""
    is_factor: bool = False
    given: Sequence[sp.Basic] = (REST,)
    needed: frozenset[sp.Symbol] = frozenset()
    """The expectations that other steps use."""
    is_posterior: bool = False
    """Whether the variable is conditional on the data alone."""

    def of(self, own: Conditional, natural: Sequence[Statement]) -> list[Step]:
        if self.is_posterior and type(own) is Enumerated and symbol_of(own.probabilities) not in self.write.binary:
            return [self._by_bayes_rule(own, *natural)]
        found = self._recognised(own)
        steps = [self._terms(own), Step(self.section, "recognised", found.words, detail=Detail.BRIEF)]
        shown = [step for step in natural if not (isinstance(own, GaussianChain) and _is_zero(step))]
        if lines := [*found.before, *self._defined(own, shown), *found.after]:
            averaging = "The coefficients are linear in the statistics of {}, so those give way to their expectations:"
            reason = say(averaging, listing(self.averaged)) if self.averaged else ("Reading off the coefficients:",)
            steps.append(result_step(self.section, self.rule, reason, lines))
        moments = [s for s in own.derived if isinstance(s, Define) and symbol_of(s.name) in self.needed]
        if isinstance(own, ByIdentity) and (moments := [s for s in moments if s.name not in own.constants.values()]):
            reason = ("The other steps need these expectations under it:",)
            steps.append(result_step(self.section, self.rule, reason, self._defined(own, moments)))
        return steps

    def _by_bayes_rule(self, own: Enumerated, step: Any) -> Step:
        letters = self.write.letters_for((*own.kernel.copies, own.index))
        event = sp.Eq(
            *self.write.together(own.node.entry, own.value(own.index), axes=(), letters=letters), evaluate=False
        )
        name, ratio = bayes_line(self.write, step).terms
        reason = (
            "By Bayes' rule, a value's posterior probability is its prior probability times its likelihood, over the "
            "sum of those. Common factors cancel, which leaves"
        )
        return result_step(
            self.section, self.rule, reason, [line(name, "=", Probability(Given(event, *self.given)), "=", ratio)]
        )

    def _defined(self, own: Conditional, statements: Sequence[Statement]) -> list[Line]:
        """The closed forms among the statements, for the typical copy."""
        write, lines = self.write, []
        for step in statements:
            if isinstance(step, Normalise):
                lines += normalised_lines(write, step)
            elif isinstance(step, Define):
                if (symbol := symbol_of(step.name)) not in write.arrays.moments:
                    letter = symbol.name.partition("_")[0]
                    # As an exponent, e would stand on e.
                    write.names.belongs(symbol.name, "u" if letter == "e" else letter, own.node.name)
                left, right = write.together(step.name, step.value, letters=write.letters_for(own.kernel.copies))
                lines.append(line(left, "=", right))
        return lines

    def _scalar(self, own: Conditional, expr: sp.Expr) -> sp.Expr:
        return self.write.together(expr, axes=(), letters=self.write.letters_for(own.kernel.copies))[0]

    def _subject(self, own: Conditional) -> sp.Basic:
        """One copy, or the whole of a chain."""
        copies = [index for index in own.node.indices if index in own.kernel.copies]
        return whole(self.write, own.node) if own.kernel.lag is not None else copy_of(self.write, own.node, copies)

    def _conditioned(self, own: Conditional) -> list[sp.Basic]:
        labels = {
            symbol_of(entry): sp.Eq(self._scalar(own, entry), self._scalar(own, index), evaluate=False)
            for index, entry in own.kernel.labels.items()
        }
        outer = [
            labels.get(node.symbol, (copy_of if node.plate == own.node.plate else whole)(self.write, node))
            for node in own.setting.outer
        ]
        return [*outer, *(() if self.is_factor else self.given)]

    def _density(self, own: Conditional, subject: sp.Basic) -> sp.Expr:
        return density(self.write, [subject], self._conditioned(own), "q" if self.is_factor else "p")

    def _terms(self, own: Conditional) -> Step:
        kernel, subject = own.kernel, self._subject(own)
        if kernel.lag is None:
            written = self._scalar(own, kernel.expr)
        else:
            earlier = Before(own.node.indices[0])
            lags = {entry: own.node.at(earlier, *entry.indices[1:]) for entry in occurrences(kernel.expr, kernel.lag)}
            written = self.write.plain(total([Term(kernel.expr.xreplace(lags), kernel.copies)]))
        written = Expected(written, *self.averaged) if self.averaged else written
        kept = line(sp.log(self._density(own, subject)), "=", InOrder(written, CONSTANT))
        return Step(self.section, "terms", say("Keep the terms that hold {}:", subject), (kept,))

    def _distributed(self, own: Conditional, subject: sp.Basic, stated: Stated, *more: sp.Basic) -> Line:
        *shown, last = stated.arguments
        shown += [Keyword(Words(stated.last_role), last) if stated.last_role else last, *more]
        derived = own.log_density()[1]  # type: ignore[index]
        if isinstance(own, ScalarConditional):
            derived -= own.in_arrays(own.integrand.log_jacobian)
        derived = derived.xreplace({entry: index for index, entry in own.kernel.labels.items()})
        given, is_whole = self._conditioned(own), self.is_factor and not isinstance(subject, sp.Add | sp.Mul | sp.Pow)
        left = self._density(own, subject) if is_whole else Given(subject, *given) if given else subject
        right = Call(Words(stated.name[0].upper() + stated.name[1:]), sp.Tuple(*shown), sp.Tuple())
        value = self._scalar(own, total([Term(derived)]))
        return line(named(left, value), "=" if is_whole else "distributed", named(right, stated.log_density))

    @singledispatchmethod
    def _recognised(self, own: Conditional) -> Recognised:
        how = (
            "Slice sampling draws from it, as that needs no normalising constant."
            if own.setting.sampled
            else "Quadrature gives its normalising constant and its expectations."
        )
        return Recognised(say("As a density of {}, this has no standard form. {}", self._subject(own), how))

    @_recognised.register
    def _(self, own: Gaussian) -> Recognised:
        write, kernel, entry = self.write, own.kernel, own.node.entry
        closed = [step for step in own.derived if isinstance(step, Define)]
        parts = [entry, own.centre, 1 / own.precision if own.is_truncated else own.covariance]
        if own.setting.sampled or own.is_truncated:  # Moments need names only where other steps use them.
            parts = [reduce(lambda e, step: substituted(e, {step.name: step.value}), closed[::-1], e) for e in parts]
            closed = []
        with write.along(kernel.block):
            subject, mean, spread = (write.together(e, letters=write.letters_for(kernel.copies))[0] for e in parts)
            after, words = self._defined(own, closed), say("The terms that hold {} are quadratic", self._subject(own))
            if own.shared == 1 and not own.shared_matrices and not own.holds_outer(own.centre):
                square = Term(
                    -entry * own.precision * at_indices(entry, kernel.block, own.primed) / 2, kernel.block + own.primed
                )
                words += say(
                    ", of the form {}", self._scalar(own, total([Term(own.linear * entry, kernel.block), square]))
                )
        words += (". Completing the square gives a normal distribution",)
        if own.is_truncated:
            return self._cut(own, words, subject, mean, spread)
        if kernel.block and not (len(kernel.block) == 1 and subject.is_Matrix and mean.is_Matrix and spread.is_Matrix):
            return Recognised(words + say(", with the means {} and the covariances {}.", mean, spread), (), after)
        return Recognised((*words, "."), [self._distributed(own, subject, stated_normal(subject, mean, spread))], after)

    def _cut(self, own: Gaussian, words: Prose, subject: sp.Basic, mean: sp.Expr, variance: sp.Expr) -> Recognised:
        ends, lines, letters = [], [], self.write.letters_for(own.kernel.copies).values()
        for letter, end in zip("LU", (own.kernel.space.low, own.kernel.space.high), strict=True):
            if not (written := self._scalar(own, end)).is_number:
                name = self.write.names.kept((letter, own), f"{letter}_{own.node.name}")
                self.write.names.belongs(name, letter, own.node.name)
                lines.append(line(sp.IndexedBase(name)[*letters] if letters else sp.Symbol(name), "=", written))
            ends.append(written if written.is_number else lines[-1].terms[0])
        words += (", cut off where the density is zero.",)
        if not own.setting.sampled:
            mass = normaliser(self.write, own.derived[-1].outputs[-1])
            words += say(" Its mean and variance follow from the normal's mass {} between the two ends.", mass)
        stated = stated_truncated(subject, mean, variance, *ends)
        return Recognised(words, [self._distributed(own, subject, stated, Between(*ends))], lines)

    @_recognised.register
    def _(self, own: ByIdentity) -> Recognised:
        write, subject = self.write, self._subject(own)
        letters = write.letters_for(own.kernel.axes if isinstance(own, DirichletConditional) else own.kernel.copies)
        variable = own.in_arrays(own.integrand.inner) if isinstance(own, ScalarConditional) else own.node.entry
        variable, *values = (write.together(sp.S(e), letters=letters)[0] for e in (variable, *own.constants.values()))
        stated = own.integrand.stated(variable, *values)
        name = stated.name if stated else own.name
        words = say(
            "The terms that hold {} have the form {}. That is the kernel of {} {} distribution{}.",
            subject,
            self._scalar(own, total([Term(own.in_arrays(own.integrand.log_kernel))])),
            "an" if name[0] in "aeiou" else "a",
            name,
            say(" of {}", variable) if isinstance(own, ScalarConditional) and variable != subject else (),
        )
        after = self._defined(own, [s for s in own.derived if s.outputs[0] in own.constants.values()])
        subject = variable if isinstance(own, ScalarConditional) else subject
        return Recognised(words, [self._distributed(own, subject, stated)] if stated else [], after)

    @_recognised.register
    def _(self, own: Enumerated) -> Recognised:
        write = self.write
        earlier = [own.earlier] if isinstance(own, LabelChain) else []
        letters = write.letters_for((*own.kernel.copies, *earlier, own.index))

        def chance(array: sp.Expr, *events: tuple[sp.Expr, sp.Expr]) -> Line:
            sides = (write.together(entry, own.value(j), axes=(), letters=letters) for entry, j in events)
            event = sp.Tuple(*(sp.Eq(*pair, evaluate=False) for pair in sides))
            left = Probability(Given(event, *self._conditioned(own)))
            left = density(write, event, self._conditioned(own), "q") if self.is_factor else left
            return line(left, "=", write.together(array, axes=(), letters=letters)[0])

        if symbol_of(own.probabilities) in write.binary:
            words = "As {} is 0 or 1, its log-odds are the terms at 1 less those at 0, and its mean is the chance of 1."
            return Recognised(say(words, self._subject(own)))
        single = chance(own.probabilities, (own.node.entry, own.index))
        if not isinstance(own, LabelChain):
            words = (
                "As {} has finitely many values, take the exponential of its terms at each, and normalise. Write {}."
            )
            return Recognised(say(words, self._subject(own), single))
        before = own.node.at(Before(own.node.indices[0]))
        pair = chance(own.pairs, (before, own.earlier), (own.node.entry, own.index))
        words = "Each step adds a term {} in its own label and a term {} in the move to it, as in a Markov chain."
        found = say(words, *(write.together(logit, axes=(), letters=letters)[0] for logit in own.logits))
        return Recognised(found if own.setting.sampled else found + say(" Write {} and {}.", single, pair))

    @_recognised.register
    def _(self, own: TwoValued) -> Recognised:
        space, (entry, odds) = own.kernel.space, (self._scalar(own, part) for part in (own.node.entry, own.log_odds))
        event = sp.Eq(entry, space.high, evaluate=False)
        left = Probability(Given(event, *given) if (given := self._conditioned(own)) else event)
        words = say(
            "As {} is {} or {}, its log-odds {} are the terms at {} less those at {}.",
            *(entry, space.low, space.high, odds, space.high, space.low),
        )
        if own.node.indices[1:]:
            words += say(
                " They hold no other entry of {}, so the entries are independent.", whole(self.write, own.node)
            )
        chance = self._scalar(own, (own.mean - space.low) / space.step)
        return Recognised(words, (), [line(named(left, chance), "=", 1 / (1 + sp.exp(-odds)))])

    @_recognised.register
    def _(self, own: GaussianChain) -> Recognised:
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
        quadratic = total(parts)
        quadratic = substituted(quadratic, {step.outputs[0]: sp.S.Zero for step in own.natural if _is_zero(step)})
        how = (
            "So the states can be integrated out one at a time, going forwards, and then drawn going backwards."
            if own.setting.sampled
            else "So one pass forwards and one backwards give the moments of each state and each neighbouring pair."
        )
        words = say(
            "Step {} adds a quadratic in two neighbouring states, {}. All the states together are therefore normal, "
            "with a block tridiagonal precision. {}",
            self.write.i,
            self.write.together(quadratic, axes=(), letters=self.write.letters_for([row]))[0],
            how,
        )
        return Recognised(words)


def _is_zero(step: Statement) -> bool:
    return isinstance(step, Define) and step.value == 0
