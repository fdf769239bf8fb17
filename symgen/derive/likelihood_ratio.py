"""The likelihood-ratio test of a hypothesis about some parameters, with Wald's test and the score test."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import holds, size, symbol_of
from symgen.algebra.spaces import SIDES
from symgen.derive.derivation import require_family
from symgen.derive.information.of_likelihood import CheckedInformation
from symgen.derive.likelihood.gradient import lagrangian_steps
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.likelihood.steps import likelihood_steps
from symgen.derive.mle import MaximumLikelihood
from symgen.derive.neyman_pearson import NeymanPearson
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.derive.tables import parameter_table
from symgen.derive.testing.exact import ExactTests
from symgen.derive.testing.hypothesis import EQUAL, Hypothesis, hypothesis_of, side_of, without_constants
from symgen.derive.testing.numbers import TITLES, Comparison, RatioTests
from symgen.model.family import Family
from symgen.model.model import FamilyModel, model_of
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Line, Prose, Step, as_number, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import Call, MaxOver, Named, Variance, Words
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import ByName
from symgen.solve.maximise.problem import RESULT, SOLUTION
from symgen.solve.testing import Statistics
from symgen.verify.boxes import RELATIVE, Reference
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of

HYPOTHESES, FULL, NULL = "The hypotheses", "The unrestricted maximum", "The maximum under the null hypothesis"
RATIO, WALD, SCORE, DATA = "The likelihood ratio", "The Wald test", "The score test", "The tests on the data"
_RELATIONS = {0: "!=", 1: ">", -1: "<"}
MAX_SHOWN = 110
"""The size of the largest statistic that is written out."""


def likelihood_ratio(
    family: Family, null: Any, alternative: Any = None, *, significance: float = 0.05, n: int | None = None
) -> "LikelihoodRatio | NeymanPearson":
    """Derive the likelihood-ratio, Wald and score tests of `null`, or with an `alternative` the most powerful test.

    A hypothesis maps parameters to numbers, new names such as "mu0", or formulas in the other parameters. The sample
    size `n` is for the critical value and the power against an alternative.
    """
    require_family(family, "likelihood_ratio")
    require(family.params, "The family has no parameter to test. Declare one in params.")
    is_level = isinstance(significance, float | sp.Rational) and 0 < significance < 1
    require(is_level, f"significance is {significance!r}. Pass a probability, such as 0.05.")
    hypothesis = hypothesis_of(family, null, "null", "0")
    side = side_of(hypothesis, alternative) if len(hypothesis.values) < len(family.params) else 0
    if alternative is not None and not side:
        return NeymanPearson(family, hypothesis, alternative, float(significance), n)
    require(n is None, "n is for the power of a test between two simple hypotheses. Leave it out.")
    return LikelihoodRatio(family, hypothesis, float(significance), side)


class LikelihoodRatio(DerivationOfResults):
    """`statistic` is twice the log-ratio of the maxima. `wald` and `score` use the expected information."""

    _FIT_OPTIONS = ("weights", "categories")
    _tests: RatioTests

    def __init__(self, family: Family, hypothesis: Hypothesis, significance: float, side: int = 0) -> None:
        whole, restricted = hypothesis.family, hypothesis.restricted
        has_scores = whole.normalised and not any(space.discrete for space in whole.params.values())
        self._full, self._side = MaximumLikelihood(whole), side
        self._fisher = CheckedInformation(self._full) if has_scores else None
        self._null = MaximumLikelihood(restricted) if restricted.params else None
        self._hypothesis, self._significance, write = hypothesis, significance, self._full.write
        self._model, self.results = write.model, Results(write)
        super().__init__(write, "the likelihood-ratio test", ())
        self._df = sp.factor(_dimension(self._model) - _dimension(self._null.write.model if self._null else None))
        require(self._df != 0, "The null hypothesis restricts nothing: the constraints imply it. Test another.")
        is_regular = self._fisher and self._fisher.regular
        require(
            is_regular or not side,
            "A one-sided test needs a smooth likelihood, or no unknown parameter beside the tested one. Leave "
            "out alternative.",
        )
        self._name_estimates()
        self._h0, self._h1, self._lambda = (
            sp.Symbol(write.names.fresh(*n)) for n in (["H_0"], ["H_1"], ["Lambda", "R"])
        )
        self._alpha = sp.Symbol(write.names.kept("risk", "alpha", "delta", "epsilon"))
        self._ratio = -2 * sp.log(self._lambda)
        ratio, exact = self._ratio_steps(), None
        if self._fisher:
            found = self._fisher.forms, self._fisher.distributions, self._statistics
            exact = ExactTests(*found, self.results, self._ratio, self._df, side).test()
        self._exact, self._tests = exact, replace(self._tests, exact=exact.outcome if exact else None)
        if exact and "exact" in self.results.by_key:
            function = lambda data, /, **values: exact.outcome(self._tests.compare(data, **values)).statistic  # noqa: E731
            self.results.by_key["exact"] = replace(self.results.by_key["exact"], function=function)
        tests = [*ratio, *(exact.steps if exact else ()), *self._information_steps()]
        steps = [*self._statement(family), *self._estimate_steps(), *tests]
        self.steps = self.results.checked(steps, [*map(self._with_meanings, self._trials)])

    @cached_property
    def restricted(self) -> ByName[sp.Expr]:
        """The closed forms of the estimates under the null hypothesis."""
        return self._null.estimates if self._null else ByName()

    @property
    def statistic(self) -> sp.Expr:
        return self._formula("statistic")

    @property
    def wald(self) -> sp.Expr:
        require(not self._tests.refusal, self._tests.refusal)
        return self._formula("wald")

    @property
    def score(self) -> sp.Expr:
        require(not self._tests.refusal, self._tests.refusal)
        return self._formula("score")

    @property
    def df(self) -> sp.Expr:
        return self._write.plain(self._df)

    def compile(self) -> RatioTests:
        """Its `fit(data)` has each statistic with its p-value."""
        return self._tests

    def lambdify(self, question: str) -> Any:
        require(question not in ("wald", "score") or not self._tests.refusal, self._tests.refusal)
        return super().lambdify(question)

    def _name_estimates(self) -> None:
        write, model, null = self._write, self._model, self._null
        free = null.write.model.params if null else ()
        self._common = self._common_letters()
        own = null.maximum.estimates if null else {}
        # An estimate that the hypothesis leaves as it was keeps its plain hat.
        same = [
            p.name
            for p, v in own.items()
            if v == self._full.maximum.estimates.get(p) and not holds(v, model.parameters)
        ]
        self._hats = {
            v.name: write.names.marked(self._common.get(v.name, v.name), "hat" if v.name in same else "hat0")
            for v in free
        }
        marks = {
            symbol_of(v.symbol): sp.Symbol(self._hats[v.name], **symbol_of(v.symbol).assumptions0)
            for v in free
            if v.name not in same
        }
        stated = self._hypothesis.in_engine(model)
        point = {p: stated.get(p, p).xreplace(marks) for p in model.parameters}
        self._restricted = {p.xreplace(marks): v.xreplace(marks) for p, v in own.items() if p.name not in same}
        self._statistics = Statistics(self._full.maximum, stated, point, list(marks.values()), self._vanishes)
        refusal = (
            "The Wald and score tests need the expected information, which this family lacks or which does not "
            "apply to it. Use the likelihood ratio."
        )
        full = self._fisher.estimator if self._fisher else self._full.compile()
        density = null.compile() if null else Results(Writer(model_of(self._hypothesis.restricted))).estimator
        self._tests = RatioTests(
            self._hypothesis, full, density, "" if self._fisher and self._fisher.regular else refusal, self._side
        )
        self.results.meanings |= self._full.meanings
        self.results.meanings |= {self._renamed(k): self._renamed(v) for k, v in null.meanings.items()} if null else {}

    def _common_letters(self) -> dict[str, str]:
        """Under mu1 = mu2, the common value is written mu."""
        found = {}
        for name, value in self._hypothesis.values.items():
            other = value.name if isinstance(value, sp.Symbol) and value.name in self.family.params else ""
            stem, own = (re.split(r"[_\d]", each)[0] for each in (other, name))
            if stem and stem == own and stem != other and other not in self.family.names:
                found[other] = self._write.names.kept(("common", other), stem, other)
        return found

    def _renamed(self, written: sp.Basic) -> sp.Basic:
        """From the restricted family's own sheet, with its hats marked as the null hypothesis's."""
        assert self._null is not None
        names, changes = self._null.write.names.vocabulary.decorations, {}
        for symbol in (s for s in written.atoms(sp.Symbol, sp.MatrixSymbol) if s.name in names):
            of, mark = names[symbol.name].of, names[symbol.name].mark
            name = self._hats[of] if mark == "hat" and of in self._hats else self._write.names.marked(of, mark)
            changes[symbol] = sp.MatrixSymbol(name, *symbol.shape) if symbol.is_Matrix else sp.Symbol(name)
        changes |= {s: sp.Symbol(self._common[s.name]) for s in written.atoms(sp.Symbol) if s.name in self._common}
        return written.xreplace(changes)

    @cached_property
    def _trials(self) -> list[Reference]:
        """Samples with both estimates. The null hypothesis's constants are near the truth, as in practice."""
        checker, model, write, found = self._full.checker, self._model, self._write, []
        for member in checker.members:
            trial = checker.trial(member, 16 if checker.points.all_scalar else 0)
            values = trial.values | {write.n.name: len(trial.rows)}
            data, others = ({v.name: values[v.name] for v in role} for role in (model.data, model.given + model.known))
            with suppress(SymgenError):
                both = self._tests.compare(data, values=others, categories=checker.categories(values))
                top, low = (
                    checker.log_likelihood(trial.constants | at, trial.rows) for at in (both.fit.params, both.point)
                )
                if 1e-3 < both.statistic < 1e6 and (self._tests.refusal or np.isfinite(both.wald + both.score)):
                    agree(both.statistic, 2 * (top - low), "likelihood ratio", 100)
                    values |= {write.names.marked(name, "hat"): value for name, value in both.fit.params.items()}
                    values |= {self._hats[name]: value for name, value in both.free.items()}
                    found.append(values | {"#both": both, "#ratio": float(2 * (top - low))})
            if len(found) == 3:
                break
        return found

    def _with_meanings(self, trial: Reference) -> Reference:
        bars: dict[Any, Any] = {bar.terms[0]: bar.terms[-1] for bar in self._write.bars.values()}
        values, meanings = dict(trial), bars | self.results.meanings
        for name in (name for name in meanings if name.is_Symbol and name.name not in values):
            with suppress(KeyError):
                values[name.name] = value_of(meanings[name], values)
        return values | {RELATIVE: {self._lambda}}

    def _value(self, expr: sp.Expr, trial: Reference) -> float:
        return float(value_of(self._write.mean(expr, self._model.parameters), trial))

    def _vanishes(self, expr: sp.Expr) -> bool:
        return bool(self._trials) and all(abs(self._value(expr, trial)) < 1e-9 for trial in self._trials)

    def _total(self, mean: sp.Expr) -> sp.Expr:
        """n times it, with n outside where that leaves no sum or count to divide."""
        write, hats = self._write, self._model.parameters
        short = write.mean(mean, hats, bars=True)
        if short.has(sp.Sum, Named):
            total = write.total(mean, hats, bars=True)
            return total.replace(
                lambda f: f.is_Pow and f.exp == -1 and f.base.is_Add and all(write.n in t.args for t in f.base.args),
                lambda f: 1 / write.n / sp.Add(*(t / write.n for t in f.base.args)),
            )
        content, rest = short.primitive() if short.is_Add else (1, short)
        return sp.Mul(content, write.n, rest)

    def _statement(self, family: Family) -> list[Step]:
        write, model, lines = self._write, self._model, []
        new = [v for v in model.known if v.name not in family.known and v.name not in self.family.values]
        for parameter, value in self._statistics.null.items():
            name, is_common = write.plain(parameter), self._hypothesis.values[parameter.name] == EQUAL
            words = say("the {} are all equal", name) if is_common else line(name, "=", write.plain(value))
            if free_indices(parameter) and not is_common:
                words = say("{} for every {}", words, listing([*map(write.plain, free_indices(parameter))]))
            lines.append(words)
        is_single = (
            len(lines) == 1 and isinstance(lines[0], Line) and not free_indices(next(iter(self._statistics.null)))
        )
        other = replace(lines[0], relations=(_RELATIONS[self._side],)) if is_single else "this is not so"  # type: ignore[type-var]
        words = say(
            "We test the null hypothesis {}, that {}, against the alternative {}, that {}.",
            self._h0,
            listing(lines),
            self._h1,
            other,
        )
        if new:
            words += say(
                f" Here {{}} {'are' if new[1:] else 'is'} given.", listing([write.whole(v.symbol) for v in new])
            )
        stated = sp.Tuple(*self._statistics.null, *self._statistics.null.values())
        if free := [write.whole(v.symbol) for v in model.params if not holds(stated, [v.symbol])]:
            words += say(f" Under both, {{}} {'are' if free[1:] else 'is'} unknown.", listing(free))
        steps = likelihood_steps(write, self._full.maximum.recipe.objective)
        return [
            *model_steps(without_constants(write, family)),
            Step(HYPOTHESES, "hypotheses", words, detail=Detail.BRIEF),
            *steps,
        ]

    def _estimate_steps(self) -> list[Step]:
        def solution(derivation: MaximumLikelihood, section: str) -> Iterator[Step]:
            steps = lagrangian_steps(derivation.write, derivation.maximum.recipe.objective)
            steps += [step for step in derivation.maximum.steps if step.section in (SOLUTION, RESULT)]
            return (replace(step, section=section) for step in steps)

        steps = [replace(step, boxed=False) for step in solution(self._full, FULL)]
        if not self._null:
            return steps
        write, null = self._write, self._null
        opening = say("A subscript 0 marks an estimate under {}, where the log-likelihood is", self._h0)
        opening = (
            *(
                part
                for name in self._common.values()
                for part in say("Write {} for the common value. ", sp.Symbol(name))
            ),
            *opening,
        )
        ell = line(
            null.write.call(write.ell, null.write.model.parameters),
            "=",
            null.write.total(null.maximum.recipe.objective),
        )
        own = [_rewritten(step, self._renamed) for step in solution(null, NULL)]
        for variable in (variable for variable in null.write.model.params if variable.symbol in null.maximum.estimates):
            hat, name = null.write.hat(variable.symbol), variable.name
            result = Result(
                f"restricted:{name}",
                say("the estimate of {} under the null hypothesis", null.write.plain(variable.symbol)),
                self._renamed(hat),
                None,
                lambda _: None,
                shown=self._renamed(null.meanings[hat]),
                function=lambda data, /, _name=name, **values: self._tests.compare(data, **values).free[_name],
            )
            self.results.line(result)
        own = [
            replace(step, reason=say("So under {},", self._h0)) if step.boxed and not null.maximum.equations else step
            for step in own
        ]
        write.bars = null.write.bars | write.bars
        return [*steps, Step(NULL, "null", opening, (_rewritten(ell, self._renamed),)), *own]

    def _result(self, key: str, prompt: str, name: sp.Basic, mean: sp.Expr | None, *working: sp.Basic) -> Result:
        def function(data: Any, /, **values: Any) -> float:
            return self._tests.compare(data, **values).reported(key)

        def reference(trial: Reference) -> float:
            return float(trial["#ratio"] if key == "statistic" else getattr(trial["#both"], key))

        shown = None if mean is None or size(mean) > MAX_SHOWN else self._total(mean)
        where = say(", where {}", self._estimate_is(self._side)) if self._side else ()
        return Result(
            key, say(prompt, name) + where, name, None, reference, working=working, shown=shown, function=function
        )

    def _estimate_is(self, side: int) -> Line:
        ((tested, value),), hats = self._statistics.null.items(), self._model.parameters
        relation = _RELATIONS[side] + ("" if side == self._side else "=")
        return line(self._write.hat(tested), relation, self._write.mean(value, hats))

    def _call(self, function: sp.Expr, at_null: bool) -> sp.Expr:
        write, hats, point = self._write, self._model.parameters, self._statistics.point
        values = (write.whole(point[p] if at_null else p, hats) for p in hats)
        return Call(
            function,
            sp.Tuple(*(Words(str(v)) if v.is_Rational and v > 0 and v.q > 1 else v for v in values)),
            sp.Tuple(),
        )

    def _shortest(self, key: str, sure: list[sp.Expr], likely: list[sp.Expr]) -> sp.Expr | None:
        """A likely form holds for some families only, and the trial samples tell whether this is one."""

        def holds_here(mean: sp.Expr) -> bool:
            pairs = (
                (trial[self._write.n.name] * self._value(mean, trial), getattr(trial["#both"], key))
                for trial in self._trials
            )
            return bool(self._trials) and all(np.isclose(*pair, rtol=1e-7) for pair in pairs)

        return min([*filter(holds_here, likely), *sure], key=size, default=None)

    def _quadratic_forms(self, at_null: bool) -> list[sp.Expr]:
        """The squared error over its variance, at either estimate."""
        if self._tests.refusal or not self._fisher:
            return []
        statistics, information = self._statistics, self._fisher.forms.information
        if self._variance is None:
            return list(statistics.in_information(information, at_null))
        variance = self._variance.applyfunc(statistics.at_null) if at_null else self._variance
        return [statistics.plain(statistics.quadratic(statistics.errors, variance))]

    @cached_property
    def _variance(self) -> sp.Matrix | None:
        assert self._fisher is not None
        return self._statistics.variance(self._fisher.forms.information, self._fisher.forms.bound)

    def _ratio_steps(self) -> list[Step]:
        write, statistics, ratio = self._write, self._statistics, self._ratio
        likelihoods = [self._call(write.likelihood, at_null) for at_null in (True, False)]
        whole = write.call(write.likelihood, self._model.parameters)
        best = MaxOver(whole, self._h0) / MaxOver(whole, sp.Tuple(self._h0, self._h1))
        words = say(
            "Divide the greatest likelihood under {} by the greatest under either hypothesis. A small ratio is "
            "evidence against {}.",
            self._h0,
            self._h0,
        )
        if self._side:
            words += say(
                " If {}, both maxima are under {}, the ratio is one, and we do not reject. From here on, suppose "
                "that {}.",
                self._estimate_is(-self._side),
                self._h0,
                self._estimate_is(self._side),
            )
        steps = [
            Step(
                RATIO,
                "ratio",
                words,
                (line(self._lambda, "=", best, "=", likelihoods[0] / likelihoods[1]),),
                detail=Detail.BRIEF,
            )
        ]
        ells, maxima = [self._call(write.ell, at_null) for at_null in (False, True)], statistics.maxima()
        if any(self._model.moving_ends()):
            steps.append(
                Step(
                    RATIO,
                    "support",
                    say(
                        "If {} rules out an observation, the ratio is zero and {} is rejected. Suppose that it "
                        "does not.",
                        self._h0,
                        self._h0,
                    ),
                    detail=Detail.BRIEF,
                )
            )
        if sum(map(size, maxima)) < 2 * MAX_SHOWN:
            lines = tuple(
                line(ell, "=", write.total(mean, self._model.parameters, bars=True))
                for ell, mean in zip(ells, maxima, strict=True)
            )
            for mean, at_null in zip(maxima, (False, True), strict=True):
                for trial in self._trials:
                    actual = trial["#both"].fit.log_likelihood - at_null * trial["#ratio"] / 2
                    agree(trial[write.n.name] * self._value(mean, trial), actual, "maximum of the log-likelihood", 100)
            steps.append(
                Step(
                    RATIO,
                    "maxima",
                    ("Put the estimates into the log-likelihood, and simplify with the equations that they solve:",),
                    lines,
                )
            )
        mean = self._shortest("statistic", [2 * statistics.log_ratio()], squares := self._quadratic_forms(False))
        reason = "The test statistic is twice their difference"
        reason += (
            ". Expand the squares about the estimate, where the cross terms add up to zero:" if mean in squares else ":"
        )
        doubled = sp.Mul(2, ells[0] - ells[1], evaluate=False)
        result = self._result("statistic", "the likelihood-ratio statistic {}", ratio, mean, doubled)
        return [*steps, self.results.box(RATIO, reason, result, *self._undone(result)), self._wilks()]

    def _undone(self, statistic: Result) -> list[Result]:
        """The ratio itself, where it is a product of powers."""
        shown = statistic.shown
        if (
            shown is None
            or not self._trials
            or size(shown) > 40
            or {type(f) for f in shown.atoms(sp.Function)} != {sp.log}
        ):
            return []
        masks = {logarithm: sp.Dummy() for logarithm in shown.atoms(sp.log)}
        terms = sp.collect(sp.expand_mul(-shown.xreplace(masks) / 2), list(masks.values()), evaluate=False)
        terms = {key.xreplace({mask: log for log, mask in masks.items()}): weight for key, weight in terms.items()}
        rest, bases, values = (
            terms.pop(sp.S.One, sp.S.Zero),
            dict[sp.Expr, sp.Expr](),
            self._with_meanings(self._trials[0]),
        )
        if not all(isinstance(term, sp.log) and term.free_symbols for term in terms) or shown.has(sp.Sum, Named):
            return []
        for term, weight in terms.items():
            sign = 1 if value_of(weight, values) > 0 else -1
            power = sp.factor_terms(sp.expand_mul(sign * weight))
            bases[power] = bases.get(power, 1) * term.args[0] ** sign
        short = {
            self._write.plain(name): self._write.mean(value, bars=True) for name, value in self._restricted.items()
        }
        short = {name: value for name, value in short.items() if not value.has(sp.Sum, Named) and len(bases) == 1}
        factors = [sp.exp(sp.factor_terms(rest))] if rest else []
        forms = [
            sp.Mul(
                *(sp.Pow(change(base), power, evaluate=False) for power, base in bases.items()),
                *factors,
                evaluate=False,
            )
            for change in (
                sp.together,
                lambda base: sp.factor(base.xreplace(short)) if base.has(*short) else sp.together(base),
            )
        ]

        def function(data: Any, /, **values: Any) -> float:
            return float(np.exp(-self._tests.compare(data, **values).reported("statistic") / 2))

        prompt = say("the likelihood ratio {}", self._lambda)
        return [
            Result(
                "ratio",
                prompt,
                self._lambda,
                None,
                lambda trial: np.exp(-trial["#ratio"] / 2),
                working=(forms[0],),
                shown=forms[1],
                function=function,
            )
        ]

    def _chi_square(self, *tail: sp.Expr) -> sp.Expr:
        return sp.IndexedBase(self._write.names.kept("chi", "chi^2"))[self.df, *tail]

    def _wilks(self) -> Step:
        null, ratio = self._statistics.null, self._ratio
        ends = sp.Tuple(*(v.space.end(side) for v, side in self._model.moving_ends()))
        tested = [v for v in self._model.params if v.symbol in null]
        if (
            holds(ends, list(null))
            or any(v.space.discrete for v in tested)
            or (self._fisher and self._fisher.forms.information.jumps)
        ):
            words: Prose = (
                "The likelihood is not smooth in what is tested, so Wilks' theorem, with its chi-square "
                "distribution, does not apply.",
            )
        elif any(null[v.symbol] == v.space.end(side) for v in tested for side in SIDES):
            words = say(
                "The null value is on the edge of the parameter space, so Wilks' theorem does not apply as it "
                "stands. With one value on an edge, the estimate falls on that edge half the time in large "
                "samples, and {} then has one degree of freedom fewer than {}.",
                ratio,
                self.df,
            )
        elif self._side:
            words = say(
                "By Wilks' theorem, under {} and for large {}, the square root of this statistic, with the sign "
                "of {}, is approximately standard normal. So at the level {} we reject {} when {} and {}, the "
                "point that cuts off an upper tail of {}.",
                self._h0, self._write.n, self._write.mean(self._statistics.errors[0], self._model.parameters),
                self._alpha, self._h0, self._estimate_is(self._side),
                line(ratio, ">", self._chi_square(2 * self._alpha)), 2 * self._alpha,
            )  # fmt: skip
        else:
            count = "one restriction" if self._df == 1 else say("{} restrictions", self.df)
            words = say(
                "The null hypothesis makes {}. By Wilks' theorem, under {} and for large {}, {}. So at the level "
                "{} we reject {} when {}, the point that cuts off an upper tail of {}.",
                count, self._h0, self._write.n, line(ratio, "approx distributed", self._chi_square()), self._alpha,
                self._h0, line(ratio, ">", self._chi_square(self._alpha)), self._alpha,
            )  # fmt: skip
        return Step(RATIO, "wilks", words, detail=Detail.BRIEF)

    def _information_steps(self) -> list[Step]:
        if self._tests.refusal or not self._fisher:
            return []
        write, statistics, forms, hats, variance = (
            self._write,
            self._statistics,
            self._fisher.forms,
            self._model.parameters,
            self._variance,
        )
        w, s, u = (sp.Symbol(write.names.fresh(*letters)) for letters in ("WAB", "SRC", "UGD"))
        steps, is_one = [], variance is not None and len(variance) == 1
        if forms.information.is_closed and not forms.has_matrices:
            shown = forms.sample_matrix
            if forms.is_one_number and forms.information.by_curvature:
                (block,), theta = forms.information.upper.values(), hats[0]
                curvature = line(
                    write.partial(write.ell, theta, theta), "=", write.total(average(-block.integrand, hats))
                )
                steps.append(Step(WALD, "curvature", ("The second derivative of the log-likelihood is",), (curvature,)))
            words: Prose = (
                "The expected information of the sample, which is minus the expected "
                + ("second derivative" if forms.is_one_number else "matrix of second derivatives")
                + " of the log-likelihood, is",
            )
            steps.append(
                Step(
                    WALD, "information", words, (line(forms.sample_name, "=", shown[0] if len(shown) == 1 else shown),)
                )
            )
        wald, score, errors = (
            self._quadratic_forms(False),
            list[sp.Expr](),
            [forms.mean(error, hats) for error in statistics.errors],
        )
        words = say(
            "Take the differences between the estimates and their values under {}. Wald's statistic is their "
            "quadratic form in the inverse of their covariance matrix, which comes from the information at the "
            "estimate:",
            self._h0,
        )
        if variance is not None:
            slopes = statistics.scores()
            score = [statistics.quadratic(slopes, variance.applyfunc(statistics.at_null), inverted=False)]
        if is_one:
            estimate = forms.mean(sp.Add(*(t for t in sp.Add.make_args(statistics.errors[0]) if holds(t, hats))), hats)
            spread = line(Variance(estimate), "approx", forms.mean(variance[0] / forms.n))  # type: ignore[index]
            steps.append(
                Step(
                    WALD,
                    "variance",
                    (
                        "Its inverse gives the large-sample variance"
                        if steps
                        else "The inverse of the information gives the large-sample variance",
                    ),
                    (spread,),
                )
            )
            words = say(
                "Wald's statistic is the square of {} over that variance, taken at the unrestricted estimate:",
                errors[0],
            )
        mean = self._shortest("wald", wald if variance is not None else [], wald)
        steps.append(self._boxed(WALD, words, self._result("wald", "Wald's statistic {}", w, mean)))
        words = say(
            "Take the gradient of the log-likelihood at the maximum under {}. The score statistic is its "
            "quadratic form in the inverse of the information at that point:",
            self._h0,
        )
        if is_one:
            slope = line(u, "=", write.partial(write.ell, next(iter(statistics.null))), "=", self._total(slopes[0]))
            steps.append(
                Step(
                    SCORE,
                    "slope",
                    say(
                        "If {} is true, the log-likelihood should be nearly flat at the maximum under {}. There "
                        "its slope is",
                        self._h0,
                        self._h0,
                    ),
                    (slope,),
                )
            )
            words = say("The score statistic is {} times the same variance, now taken at that point:", u**2)
        mean = self._shortest("score", [statistics.plain(form) for form in score], self._quadratic_forms(True))
        steps.append(self._boxed(SCORE, words, self._result("score", "the score statistic {}", s, mean)))
        closing = say(
            "Under {} and for large {}, both {} and {} have approximately the distribution {}. Each test rejects "
            "when {}its statistic exceeds {}.",
            self._h0, write.n, w, s, self._chi_square(),
            say("{} and ", self._estimate_is(self._side)) if self._side else (),
            self._chi_square(self._alpha * (2 if self._side else 1)),
        )  # fmt: skip
        return [*steps, Step(SCORE, "large samples", closing, detail=Detail.BRIEF)]

    def _boxed(self, section: str, words: Prose, result: Result) -> Step:
        box = self.results.box(section, words, result)
        if result.shown is not None:
            return box
        return Step(
            section,
            box.rule,
            (*words[:-1], str(words[-1])[:-1], *say(". We call it {}, and compute it numerically.", result.name)),
            detail=Detail.BRIEF,
        )

    def _results(self) -> Mapping[str, Question]:
        """A restricted estimate without a closed form has no value that the marker could use."""
        closed = {name.name for key in self.results.meanings for name in key.atoms(sp.Symbol, sp.MatrixSymbol)}
        unknown = {*self._hats.values()} - closed
        asked = super()._results()
        return {
            k: q for k, q in asked.items() if unknown.isdisjoint(map(str, q.answer.atoms(sp.Symbol, sp.MatrixSymbol)))
        }

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        report, write, exact = self._tests.fit(data, values=values, **arguments), self._write, self._exact
        both: Comparison = self._tests.compare(data, values=values, **arguments)
        known = [
            line(write.plain(v.symbol), "=", as_number(both.fit.known[v.name]))
            for v in self._model.known
            if not v.shape
        ]
        facts = say("With {}:", listing([line(write.n, "=", as_number(report.n)), *known]))
        columns = {"Estimate": report.params, "Under the null hypothesis": report.restricted}
        names = {key: result.name for key, result in self.results.by_key.items()} | (
            {"exact": exact.name} if exact else {}
        )
        titles = {key: title[:1].upper() + title[1:] for key, title in (TITLES | {"exact": "exact"}).items()}
        rows = tuple(
            (say("{}, {}", titles[key], names[key]), *((as_number(part),) for part in outcome))
            for key, outcome in report.tests.items()
        )
        p_value, level = report.tests.get("exact", report.tests["statistic"]).p_value, self._significance
        verdict = say(
            f"The {'exact' if exact else 'likelihood-ratio'} test's p-value is "
            f"{'below' if p_value < level else 'not below'} {level:g}, so at that level we "
            f"{'' if p_value < level else 'do not '}reject {{}}.",
            self._h0,
        )
        estimates = parameter_table(DATA, self._model.params, columns, both.fit.axes)
        return [
            Step(DATA, "data", facts),
            *estimates,
            Table(DATA, (("Test",), ("Statistic",), ("p-value",)), rows),
            Step(DATA, "decision", verdict),
        ]


def _rewritten(part: Any, change: Callable[[sp.Basic], sp.Basic]) -> Any:
    """A step, or a part of one, with every formula changed."""
    if isinstance(part, Step):
        return replace(part, reason=_rewritten(part.reason, change), lines=_rewritten(part.lines, change))
    if isinstance(part, Line):
        return Line(_rewritten(part.terms, change), part.relations, _rewritten(part.note, change))
    if isinstance(part, tuple):
        return tuple(_rewritten(each, change) for each in part)
    return change(part) if isinstance(part, sp.Basic) else part


def _dimension(model: FamilyModel | None) -> sp.Expr:
    """The number of free parameters."""
    if model is None:
        return sp.S.Zero
    entries = (v.shape[0] * (v.shape[0] + 1) / 2 if v.space.definite else sp.Mul(*v.shape) for v in model.params)
    return sp.Add(*entries) - sp.Add(*(sp.Mul(*(j.size for j in free_indices(c.excess))) for c in model.constraints))
