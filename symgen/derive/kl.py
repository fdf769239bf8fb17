"""The Kullback-Leibler divergence between two members of a family, and the entropy."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import sympy as sp

from symgen.algebra.grouping import grouped, with_upright_logs
from symgen.algebra.indexed import looked_up
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import normal
from symgen.algebra.nodes import symbol_of
from symgen.algebra.simplifying import simplified
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledDivergence
from symgen.codegen.divergence import divergence_module
from symgen.derive.derivation import Derivation, require_family
from symgen.derive.information.expectation_steps import (
    expectation_steps,
    letters_explained,
    quadrature_steps,
    written_mean,
)
from symgen.derive.likelihood.statement import density_call, model_steps
from symgen.derive.mle import Symbols
from symgen.model.family import Family
from symgen.model.members import pair_of
from symgen.model.model import model_of
from symgen.record.question import Question
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.writer import Writer, in_full
from symgen.record.written import Call, Divergence, Expected
from symgen.runtime.errors import SymgenError
from symgen.solve.integrate.expectation.expectations import Expectations, ExpectedValue
from symgen.verify.boxes import Reference, checked, on_points
from symgen.verify.checker import Checker
from symgen.verify.divergence import Parts, check_divergence
from symgen.verify.family import check_family

DIVERGENCE = "The divergence"
ENTROPY = "Entropy"


def kl(family: Family) -> "RelativeEntropy":
    """Derive KL(p, q) between two members of a family, and the entropy of one."""
    require_family(family, "kl")
    return RelativeEntropy(family)


class RelativeEntropy(Derivation):
    """In the divergence, p's parameters carry the suffix _1 and q's _2. The entropy is in the family's own."""

    def __init__(self, family: Family) -> None:
        model = model_of(family)
        checker, write = Checker(model), Writer(model)
        own = Expectations(model, checker)
        check_family(checker)
        self._members = members = pair_of(model)
        self._pair, both = Writer(members.both), members.both
        first = Expectations(members.first, signs=both.signs)
        ratio = looked_up(members.first.log_density) - looked_up(members.second.log_density)
        self._twins = dict(zip(*(map(symbol_of, m.parameters) for m in (members.first, members.second)), strict=True))
        self._divergence, self._entropy = first.split(ratio), own.split(-looked_up(model.log_density))
        letters = "PQ" if any(variable.name in ("p", "q") for variable in model.variables) else "pq"
        self._p, self._q, self._h = (sp.Symbol(write.names.fresh(letter)) for letter in (*letters, "H"))
        super().__init__(write, "divergence and entropy", ())
        steps = self._divergence_steps(first, ratio)
        self.steps = (*model_steps(write), *steps, *self._entropy_steps(own, {step.rule for step in steps}))
        self.options["names"] = {name: shown for name, shown in both.family.names.items() if name not in family.names}
        self.status = "closed" if self._divergence.open == 0 else "integral"
        claims = [(self._grouped(mean.closed), mean.open) for mean in (self._divergence, self._entropy)]
        names = Divergence(self._p, self._q), write.call(self._h, model.parameters)
        tried = check_divergence(checker, self._members, self.compile(), *claims)
        references = (self._reference(checker, values, dict(zip(names, claims, strict=True))) for values in tried)
        self.steps = checked(self.steps, write, references)

    def _reference(self, checker: Checker, values: Reference, claims: Mapping[sp.Expr, Parts]) -> Reference:
        table, data = checker.points.table, [variable.name for variable in checker.model.data]
        rows = checker.trial(values).rows[:3] if any(rest != 0 for _, rest in claims.values()) else []
        points = [{name: row[name] for name in data} for row in rows]
        found = {
            name: table(closed, values) + sum(table(rest, values | point) for point in points) / max(len(points), 1)
            for name, (closed, rest) in claims.items()
        }
        return values | found | (on_points(points, self._p, self._write.f) if points else {})

    @cached_property
    def divergence(self) -> sp.Expr:
        """KL(p, q). Without a closed form it holds an integral or a sum."""
        return in_full(self._with_support(self._written(self._divergence, self._pair)))

    @cached_property
    def entropy(self) -> sp.Expr:
        return in_full(self._written(self._entropy, self._write))

    @cached_property
    def cross_entropy(self) -> sp.Expr:
        """The mean under p of -log q."""
        return in_full(self._with_support(self._written(self._cross, self._pair)))

    @cached_property
    def symbols(self) -> Symbols:
        """Both members' parameters: `mu_1` and `mu_2` for each parameter mu."""
        return Symbols({variable.name: variable.public for variable in self._members.both.params})

    def compile(self) -> CompiledDivergence:
        """A function of p's and q's parameter mappings, which also has `entropy` and `cross_entropy`."""
        return self._compiled

    def lambdify(self, question: str) -> Callable[..., Any]:
        """The divergence and the cross-entropy take p's and q's parameter mappings, and the entropy takes one."""
        if question not in CompiledDivergence.METHODS:
            raise SymgenError(f"There is no result {question!r}. Ask for divergence, entropy or cross_entropy.")
        return getattr(self.compile(), question)

    @cached_property
    def _compiled(self) -> CompiledDivergence:
        # Apart, logarithms keep their meaning where a probability is zero.
        parts = [
            self._grouped(mean.closed, ratios=False) if mean.open == 0 else None
            for mean in (self._divergence, self._entropy)
        ]
        return CompiledDivergence(kernel_source(divergence_module(self._write.model, self._members.both, *parts)))

    @cached_property
    def _cross(self) -> ExpectedValue:
        closed, rest = (
            normal(part.xreplace(self._members.to_first)) for part in (self._entropy.closed, self._entropy.open)
        )
        return ExpectedValue(self._divergence.closed + closed, self._divergence.open + rest, ())

    def _grouped(self, expr: sp.Expr, ratios: bool = True) -> sp.Expr:
        signs = self._members.both.signs.assuming({v.symbol: v.space for v in self._write.model.params})
        found = grouped(expand_logs(expr, signs), partial(simplified, signs=signs), self._twins, ratios)
        return with_upright_logs(found, signs) if ratios else found

    def _written(self, mean: ExpectedValue, write: Writer, density: sp.Expr | None = None) -> sp.Expr:
        mean = replace(mean, closed=self._grouped(mean.closed))
        return written_mean(write, mean, density)

    @cached_property
    def _conditions(self) -> list[sp.Basic]:
        """That q's support holds p's."""
        ends = zip(self._members.first.moving_ends(), self._members.second.moving_ends(), strict=True)
        return [
            (sp.Le if side > 0 else sp.Ge)(*(self._pair.plain(v.space.end(side)) for v in (own, other)), evaluate=False)
            for (own, side), (other, _) in ends
        ]

    def _with_support(self, value: sp.Expr) -> sp.Expr:
        tests = []
        for condition, (variable, _) in zip(self._conditions, self._members.first.moving_ends(), strict=True):
            spans = [(self._pair.plain(index), 1, self._pair.plain(index.size)) for index in variable.indices]
            overhang = sp.Max(condition.lts - condition.gts, 0)
            tests.append(sp.Eq(sp.Sum(overhang, *spans), 0, evaluate=False) if spans else condition)
        return sp.Piecewise((value, sp.And(*tests)), (sp.oo, True)) if tests else value

    @property
    def _parameters(self) -> list[Prose]:
        """Of p, and of q."""
        models = (self._members.first, self._members.second)
        return [listing([self._pair.whole(own) for own in model.parameters]) for model in models]

    def _at(self, member: sp.Symbol) -> sp.Expr:
        return Call(member, density_call(self._write).args[1], sp.Tuple())

    def _divergence_steps(self, expectations: Expectations, ratio: sp.Expr) -> list[Step]:
        pair, p, q = self._pair, self._p, self._q
        name, log_ratio = Divergence(p, q), sp.log(self._at(p) / self._at(q))
        first, second = self._parameters
        opening = say("Let {} be the member with {}, and {} the one with {}. By definition,", p, first, q, second)
        steps = [
            Step(DIVERGENCE, "definition", opening, (line(name, "=", Expected(log_ratio, p)),), detail=Detail.BRIEF)
        ]
        if self._conditions:
            words = say(
                "That is infinite unless {} allows all that {} does, which needs {}. Suppose so.",
                q,
                p,
                listing(self._conditions),
            )
            steps.append(Step(DIVERGENCE, "support", words, detail=Detail.BRIEF))
        steps.append(
            Step(DIVERGENCE, "ratio", ("The logarithm of the ratio is",), (line(log_ratio, "=", pair.plain(ratio)),))
        )
        steps += [replace(step, section=DIVERGENCE) for step in expectation_steps(pair, expectations, [ratio], p)]
        note = say("if {}", listing(self._conditions)) if self._conditions else ()
        result = line(name, "=", self._written(self._divergence, pair, self._at(p)), note=note)
        steps += self._result(DIVERGENCE, self._divergence, result)
        words = say("By Jensen's inequality it is never negative, and it is zero only if {}.", line(p, "=", q))
        return [*steps, Step(DIVERGENCE, "sign", words)]

    def _entropy_steps(self, expectations: Expectations, shown: set[str]) -> list[Step]:
        write, data = self._write, self._write.model.data
        name, density = write.call(self._h, write.model.parameters), density_call(write)
        kind = "entropy" if all(variable.space.discrete for variable in data) else "differential entropy"
        steps = [
            Step(
                ENTROPY,
                "definition",
                (f"The {kind} of one member, in nats, is",),
                (line(name, "=", -Expected(sp.log(density))),),
                detail=Detail.BRIEF,
            )
        ]
        log_density = looked_up(write.model.log_density)
        needed = expectation_steps(write, expectations, [log_density])
        steps += [
            replace(step, section=ENTROPY, reason=("As before,",) if step.rule in shown else step.reason)
            for step in needed
        ]
        return steps + self._result(
            ENTROPY, self._entropy, line(name, "=", self._written(self._entropy, write, density))
        )

    def _result(self, section: str, mean: ExpectedValue, result: Line) -> list[Step]:
        words = "Taking the expectation,"
        if "square" in mean.rules and self._write.model.data[0].shape:
            words = (
                "The expectation of a quadratic form is its value at the mean, plus the trace of its matrix times the "
                "covariance matrix. So"
            )
        return [
            result_step(section, "result", words, [result]),
            *letters_explained(section, [mean.closed]),
            *quadrature_steps(section, mean.open == 0),
        ]

    def _answer_key(self) -> Mapping[str, Question]:
        return self._asked

    @cached_property
    def _asked(self) -> dict[str, Question]:
        pair, write, p, q, questions = self._pair, self._write, self._p, self._q, {}
        first, second = self._parameters
        between = say(", where {} has {} and {} has {}", p, first, q, second)
        between += say(", given that {}", listing(self._conditions)) if self._conditions else ()
        if self._divergence.open == 0:
            swap = self._twins | {twin: own for own, twin in self._twins.items()}
            swapped = replace(self._divergence, closed=normal(self._divergence.closed.xreplace(swap)))
            name, slips = Divergence(p, q), {"swapped_arguments": self._written(swapped, pair)}
            prompt = say("the divergence {}{}", name, between)
            questions["divergence"] = Question(pair, prompt, name, self._written(self._divergence, pair), slips=slips)
        if self._entropy.open == 0:
            name = write.call(self._h, write.model.parameters)
            questions["entropy"] = Question(
                write, say("the entropy {}, in nats", name), name, self._written(self._entropy, write)
            )
        if self._cross.open == 0:
            name = Call(self._h, sp.Tuple(p, q), sp.Tuple())
            questions["cross_entropy"] = Question(
                pair, say("the cross-entropy {}{}", name, between), name, self._written(self._cross, pair)
            )
        return questions
