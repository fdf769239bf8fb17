"""The maxima of the likelihood with and without a null hypothesis, with the trial samples that check the tests."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import holds, size, symbol_of
from symgen.algebra.spaces import SIDES
from symgen.derive.information.of_likelihood import CheckedInformation
from symgen.derive.mle import MaximumLikelihood
from symgen.derive.result import Result, Results
from symgen.derive.testing.hypothesis import Hypothesis
from symgen.derive.testing.numbers import RatioTests
from symgen.model.model import FamilyModel, model_of
from symgen.model.reading import exact
from symgen.record.steps import Line, line, say
from symgen.record.writer import Writer
from symgen.record.written import Call, Named, Words
from symgen.runtime.errors import SymgenError, require
from symgen.solve.testing import TestStatistics
from symgen.verify.boxes import RELATIVE, Reference
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of

RELATIONS = {0: "!=", 1: ">", -1: "<"}
"""Of the alternative, by its side."""
MAX_SHOWN = 110
"""The size of the largest statistic that is written out."""


class Maxima:
    """`letter` names the likelihood ratio, and `ratio` is minus twice its logarithm."""

    def __init__(self, hypothesis: Hypothesis, side: int) -> None:
        whole, restricted = hypothesis.family, hypothesis.restricted
        has_scores = whole.normalised and not any(space.discrete for space in whole.params.values())
        self.full, self.side = MaximumLikelihood(whole), side
        self.fisher = CheckedInformation(self.full) if has_scores else None
        self.null = MaximumLikelihood(restricted) if restricted.params else None
        self.hypothesis, write = hypothesis, self.full.write
        self.model, self.results = write.model, Results(write)
        self.write, self.family = write, write.family
        self.restrictions = sp.factor(_dimension(self.model) - _dimension(self.null.write.model if self.null else None))
        require(
            self.restrictions != 0, "The null hypothesis restricts nothing: the constraints imply it. Test another."
        )
        self.df = write.plain(self.restrictions)
        is_regular = self.fisher and self.fisher.regular
        require(
            is_regular or not side,
            "A one-sided test needs a smooth likelihood, or no unknown parameter beside the tested one. Leave "
            "out alternative.",
        )
        self._name_estimates()
        self.h0, self.h1, self.letter = (sp.Symbol(write.names.fresh(*n)) for n in (["H_0"], ["H_1"], ["Lambda", "R"]))
        self.alpha = sp.Symbol(write.names.kept("risk", "alpha", "delta", "epsilon"))
        self.ratio = -2 * sp.log(self.letter)

    def _name_estimates(self) -> None:
        write, model, null = self.write, self.model, self.null
        free = null.write.model.params if null else ()
        self.common = self._common_letters()
        own = null.maximum.estimates if null else {}
        # An estimate that the hypothesis leaves as it was keeps its plain hat.
        same = [
            p.name for p, v in own.items() if v == self.full.maximum.estimates.get(p) and not holds(v, model.parameters)
        ]
        self.hats = {
            v.name: write.names.marked(self.common.get(v.name, v.name), "hat" if v.name in same else "hat0")
            for v in free
        }
        marks = {
            symbol_of(v.symbol): sp.Symbol(self.hats[v.name], **symbol_of(v.symbol).assumptions0)
            for v in free
            if v.name not in same
        }
        stated = self.hypothesis.in_engine(model)
        point = {p: stated.get(p, p).xreplace(marks) for p in model.parameters}
        self.restricted = {p.xreplace(marks): v.xreplace(marks) for p, v in own.items() if p.name not in same}
        self.statistics = TestStatistics(self.full.maximum, stated, point, list(marks.values()), self._vanishes)
        refusal = (
            "The Wald and score tests need the expected information, which this family lacks or which does not "
            "apply to it. Use the likelihood ratio."
        )
        self.is_on_an_end = any(stated.get(v.symbol) == v.space.end(side) for v in model.params for side in SIDES)
        """Whether the null value is on the edge of the parameter space."""
        if self.is_on_an_end:
            refusal = "The Wald and score tests need a null value inside the parameter space. Use the likelihood ratio."
        is_regular = self.fisher and self.fisher.regular and not self.is_on_an_end
        full = self.fisher.estimator if self.fisher else self.full.compile()
        density = null.compile() if null else Results(Writer(model_of(self.hypothesis.restricted))).estimator
        self.tests = RatioTests(self.hypothesis, full, density, "" if is_regular else refusal, self.side)
        fixed = (v for v in model.known if v.name in write.family.values and not v.shape)
        self.results.meanings |= {
            write.plain(v.symbol): exact(sp.Float(np.asarray(write.family.values[v.name]).item())) for v in fixed
        }
        self.results.meanings |= self.full.meanings
        self.results.meanings |= {self.renamed(k): self.renamed(v) for k, v in null.meanings.items()} if null else {}

    def _common_letters(self) -> dict[str, str]:
        """Under mu1 = mu2, the common value is written mu."""
        found = {}
        for name, value in self.hypothesis.values.items():
            other = value.name if isinstance(value, sp.Symbol) and value.name in self.family.params else ""
            stem, own = (re.split(r"[_\d]", each)[0] for each in (other, name))
            if stem and stem == own and stem != other and other not in self.family.names:
                found[other] = self.write.names.kept(("common", other), stem, other)
        return found

    def renamed(self, written: sp.Basic) -> sp.Basic:
        """From the restricted family's own sheet, with its hats marked as the null hypothesis's."""
        assert self.null is not None
        names, changes = self.null.write.names.vocabulary.decorations, {}
        for symbol in (s for s in written.atoms(sp.Symbol, sp.MatrixSymbol) if s.name in names):
            of, mark = names[symbol.name].of, names[symbol.name].mark
            name = self.hats[of] if mark == "hat" and of in self.hats else self.write.names.marked(of, mark)
            changes[symbol] = sp.MatrixSymbol(name, *symbol.shape) if symbol.is_Matrix else sp.Symbol(name)
        changes |= {s: sp.Symbol(self.common[s.name]) for s in written.atoms(sp.Symbol) if s.name in self.common}
        return written.xreplace(changes)

    @cached_property
    def trials(self) -> list[Reference]:
        """Samples with both estimates. The null hypothesis's constants are near the truth, as in practice."""
        checker, model, write, found = self.full.checker, self.model, self.write, []
        for param_values in checker.trial_params:
            trial = checker.trial(param_values, 16 if checker.points.all_scalar else 0)
            values = trial.values | {write.n.name: len(trial.rows)}
            data, others = ({v.name: values[v.name] for v in role} for role in (model.data, model.given + model.known))
            with suppress(SymgenError):
                both = self.tests.compare(data, values=others, categories=checker.categories(values))
                top, low = (
                    checker.log_likelihood(trial.constants | at, trial.rows) for at in (both.fit.params, both.point)
                )
                if 1e-3 < both.statistic < 1e6 and (self.tests.refusal or np.isfinite(both.wald + both.score)):
                    agree(both.statistic, 2 * (top - low), "likelihood ratio", 100)
                    values |= {write.names.marked(name, "hat"): value for name, value in both.fit.params.items()}
                    values |= {self.hats[name]: value for name, value in both.free.items()}
                    found.append(values | {"#both": both, "#ratio": float(2 * (top - low))})
            if len(found) == 3:
                break
        return found

    def with_meanings(self, trial: Reference) -> Reference:
        bars: dict[Any, Any] = {bar.terms[0]: bar.terms[-1] for bar in self.write.bars.values()}
        values, meanings = dict(trial), bars | self.results.meanings
        for name in (name for name in meanings if name.is_Symbol and name.name not in values):
            with suppress(KeyError):
                values[name.name] = value_of(meanings[name], values)
        return values | {RELATIVE: {self.letter}}

    def value(self, expr: sp.Expr, trial: Reference) -> float:
        return float(value_of(self.write.mean(expr, self.model.parameters), trial))

    def _vanishes(self, expr: sp.Expr) -> bool:
        return bool(self.trials) and all(abs(self.value(expr, trial)) < 1e-9 for trial in self.trials)

    def total(self, mean: sp.Expr) -> sp.Expr:
        """n times it, with n outside where that leaves no sum or count to divide."""
        write, hats = self.write, self.model.parameters
        short = write.mean(mean, hats, bars=True)
        if short.has(sp.Sum, Named):
            total = write.total(mean, hats, bars=True)
            return total.replace(
                lambda f: f.is_Pow and f.exp == -1 and f.base.is_Add and all(write.n in t.args for t in f.base.args),
                lambda f: 1 / write.n / sp.Add(*(t / write.n for t in f.base.args)),
            )
        content, rest = short.primitive() if short.is_Add else (1, short)
        return sp.Mul(content, write.n, rest)

    def result(self, key: str, prompt: str, name: sp.Basic, mean: sp.Expr | None, *working: sp.Basic) -> Result:
        def function(data: Any, /, **values: Any) -> float:
            return self.tests.compare(data, **values).reported(key)

        def reference(trial: Reference) -> float:
            return float(trial["#ratio"] if key == "statistic" else getattr(trial["#both"], key))

        shown = None if mean is None or size(mean) > MAX_SHOWN or mean.has(sp.zoo, sp.nan) else self.total(mean)
        where = say(", where {}", self.estimate_is(self.side)) if self.side else ()
        return Result(
            key, say(prompt, name) + where, name, None, reference, working=working, shown=shown, function=function
        )

    def estimate_is(self, side: int) -> Line:
        ((tested, value),), hats = self.statistics.null.items(), self.model.parameters
        relation = RELATIONS[side] + ("" if side == self.side else "=")
        return line(self.write.hat(tested), relation, self.write.mean(value, hats))

    def call(self, function: sp.Expr, at_null: bool) -> sp.Expr:
        write, hats, point = self.write, self.model.parameters, self.statistics.point
        values = (write.whole(point[p] if at_null else p, hats) for p in hats)
        return Call(
            function,
            sp.Tuple(*(Words(str(v)) if v.is_Rational and v > 0 and v.q > 1 else v for v in values)),
            sp.Tuple(),
        )

    def shortest(self, key: str, sure: list[sp.Expr], likely: list[sp.Expr]) -> sp.Expr | None:
        """A likely form holds for some families only, and the trial samples tell whether this is one."""

        def holds_here(mean: sp.Expr) -> bool:
            pairs = (
                (trial[self.write.n.name] * self.value(mean, trial), getattr(trial["#both"], key))
                for trial in self.trials
            )
            return bool(self.trials) and all(np.isclose(*pair, rtol=1e-7) for pair in pairs)

        return min([*filter(holds_here, likely), *sure], key=size, default=None)

    def quadratic_forms(self, at_null: bool) -> list[sp.Expr]:
        """The squared error over its variance, at either estimate."""
        if self.tests.refusal or not self.fisher:
            return []
        statistics, information = self.statistics, self.fisher.forms.information
        if self.variance is None:
            return list(statistics.in_information(information, at_null))
        variance = self.variance.applyfunc(statistics.at_null) if at_null else self.variance
        return [statistics.plain(statistics.quadratic(statistics.errors, variance))]

    @cached_property
    def variance(self) -> sp.Matrix | None:
        assert self.fisher is not None
        return self.statistics.variance(self.fisher.forms.information, self.fisher.forms.bound)

    def chi_square(self, *tail: sp.Expr) -> sp.Expr:
        return sp.IndexedBase(self.write.names.kept("chi", "chi^2"))[self.df, *tail]


def _dimension(model: FamilyModel | None) -> sp.Expr:
    """The number of free parameters."""
    if model is None:
        return sp.S.Zero
    entries = (v.shape[0] * (v.shape[0] + 1) / 2 if v.space.definite else sp.Mul(*v.shape) for v in model.params)
    return sp.Add(*entries) - sp.Add(*(sp.Mul(*(j.size for j in free_indices(c.excess))) for c in model.constraints))
