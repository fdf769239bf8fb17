"""A worked example: the rule and the error for two classes whose parameters are stated."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.integrals.cumulative import cumulative_of
from symgen.algebra.masses import ScalarDensity
from symgen.algebra.matrices import Inv, Mat
from symgen.algebra.nodes import size, symbol_of
from symgen.algebra.simplifying import with_one_logarithm
from symgen.algebra.spaces import SIDES
from symgen.algebra.tails import Arccot, Phi, without_phi
from symgen.algebra.tidy import multiplied_out
from symgen.derive.bayes.results import in_order
from symgen.derive.classes.boundary import LABELS
from symgen.derive.classes.decision_steps import DecisionSteps
from symgen.derive.classes.entries import MOST_ENTRIES, boundary_line, in_entries
from symgen.derive.classes.functions import formula_of
from symgen.derive.classes.plots import Picture
from symgen.derive.classes.regions import DecisionRegion, between, mass_between, regions_of
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.writer import in_full
from symgen.record.written import Bracketed, Call, Evaluated, Factors, Given, InOrder, Named, Probability, Ratio, Words
from symgen.runtime.errors import SymgenError, require
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.verify.boxes import number_of
from symgen.verify.claims import fault
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of
from symgen.verify.tolerances import ROUGH_QUADRATURE

EXAMPLE = "A worked example"
_GREATEST_DENOMINATOR = 1000
_ROUNDING, _LEAST_JOINT = 1e-14, 1e-12
_MOST_FACTORS = 6
_LONGEST_ARGUMENT = 8


class WorkedExample:
    """`fit` is the compiled classifier at the stated values, with which the regions and the error are compared."""

    def __init__(self, steps: DecisionSteps, fit: Any) -> None:
        self._steps, self._fit, self._boundary, self._write = steps, fit, steps.boundary, steps.write
        self._model = model = steps.classes.model
        require(len(fit.classes) == 2, f"A worked example has two classes, and at gives {len(fit.classes)}. State two.")
        self._priors = [_exact(prior) for prior in fit.proportions]
        self._loss = sp.Matrix(1 - np.eye(2) if fit.loss is None else fit.loss).applyfunc(_exact)
        regrets = [self._loss[k, 1 - k] - self._loss[k, k] for k in (0, 1)]
        require(
            min(*regrets, *self._priors) > 0,
            "One class would be chosen whatever the data. Give each a positive proportion, and make a wrong choice "
            "cost more than the right one.",
        )
        self._level = sp.log(regrets[1] / regrets[0])
        stated = {**fit.known, **fit.params}
        self._members = [
            {v.symbol: stated[v.name][k] if v in steps.classes.own_variables else stated[v.name] for v in constants}
            for constants in [(*model.params, *model.known)]
            for k in (0, 1)
        ]
        (variable, *others), space = model.columns, model.data[0].space
        self._x = variable.symbol
        self._is_on_line = not (others or space.categorical or space.circular or any(v.shape for v in model.variables))

    def blocks(self, points: Any = None) -> list[Step | Table | Plot]:
        """`points` are observations to classify."""
        blocks: list[Step | Table | Plot] = [self._statement(), *self._discriminant(), *self._rule(), *self._curve()]
        blocks += [] if points is None else self._classified(points)
        if self._model.given or not self._model.family.normalised:
            return blocks
        return [*blocks, self._error(), *self._figure()]

    @cached_property
    def _stated(self) -> dict[sp.Expr, Any]:
        """By the symbols of the two-class results."""
        members = self._members
        return {self._boundary.of_member(p, LABELS[k]): members[k][p] for p in members[0] for k in (0, 1)}

    @cached_property
    def _numbers(self) -> dict[sp.Expr, sp.Expr]:
        priors = dict(zip(self._boundary.proportions, self._priors, strict=True))
        return {symbol: _exact(value) for symbol, value in self._stated.items()} | priors

    def _of_class(self, expr: sp.Expr, k: int) -> sp.Expr:
        return self._boundary.of_member(expr, LABELS[k]).xreplace(self._numbers)

    @cached_property
    def _log_odds(self) -> sp.Expr:
        terms = sp.Add.make_args(multiplied_out(self._boundary.total.xreplace(self._numbers)))
        moving, fixed = sp.sift(terms, lambda term: term.has(self._x), binary=True)
        total = sp.Add(*moving, with_one_logarithm(sp.Add(*fixed), self._model.signs))
        below_one = (own for own in total.atoms(sp.log) if own.is_number and own.is_negative)
        return total.xreplace({own: -sp.log(1 / own.args[0]) for own in below_one})

    @cached_property
    def _regions(self) -> list[DecisionRegion] | None:
        space = self._model.data[0].space
        if not self._is_on_line or space.members or space.step not in (None, 1):
            return None
        supports = [space.map(lambda end, k=k: self._of_class(end, k)) for k in (0, 1)]  # type: ignore[misc]
        return regions_of(self._log_odds - self._level, self._x, supports, self._model.signs)

    def _statement(self) -> Step:
        facts = [line(self._write.whole(symbol), "=", _array(value)) for symbol, value in self._stated.items()]
        priors = [line(pi, "=", p) for pi, p in zip(self._boundary.proportions, self._priors, strict=True)]
        if self._fit.loss is not None:
            priors.append(line(self._steps.cost.label, "=", sp.ImmutableMatrix(self._loss)))
        if any(np.ndim(value) for value in self._stated.values()):
            return Step(EXAMPLE, "stated", say("Take {}, with", listing(priors)), tuple(facts), detail=Detail.BRIEF)
        words = say("Take {}.", listing(facts + priors))
        if not self._is_on_line or self._model.density is None:
            return Step(EXAMPLE, "stated", words, detail=Detail.BRIEF)
        x, omega = self._write.plain(self._x), self._steps.omega
        calls = (Call(self._write.f, sp.Tuple(Given(x, omega[label])), sp.Tuple()) for label in LABELS)
        each = tuple(
            line(call, "=", self._write.plain(self._of_class(self._model.density, k))) for k, call in enumerate(calls)
        )
        return Step(EXAMPLE, "stated", (*words, " Then, on each class's support,"), each, detail=Detail.BRIEF)

    def _discriminant(self) -> list[Step]:
        boundary, write = self._boundary, self._write
        if self._is_on_line:
            lines = [line(self._steps.score(), "=", write.plain(self._log_odds))]
        else:
            names = [w.name if isinstance(w.name, Mat) else symbol_of(w.name) for w in boundary.weights]
            values = [np.asarray(formula_of(boundary, part)(self._fit)) for part in boundary.parts.values()]
            arrays = (_array(np.where(abs(v) < _ROUNDING * abs(v).max(), 0, v)) for v in values)
            lines = [
                line(write.plain(name), "=", v) for name, v in zip([*names, boundary.bias_name], arrays, strict=True)
            ]
            if self._in_entries is not None:
                lines[-1] = line(
                    boundary.bias_name, "=", self._in_entries.xreplace(dict.fromkeys(self._entries, sp.S.Zero)).doit()
                )
            lines = self._inverses() + lines
        if any(sp.Tuple(*shown.terms).has(sp.zoo, sp.nan, sp.oo, -sp.oo) for shown in lines):
            return []
        where = ", where both classes allow the data" if self._steps.classes.supports_differ else ""
        return [Step(EXAMPLE, "discriminant", (f"Put these into the discriminant{where}:",), tuple(lines))]

    def _inverses(self) -> list[Line]:
        """Of the small matrices whose inverses the weights hold."""
        held = (own.args[0] for own in sorted(self._boundary.total.atoms(Inv), key=str) if own.args[0] in self._stated)
        return [
            line(sp.Inverse(self._write.plain(own)), "=", _array(np.linalg.inv(self._stated[own])))
            for own in held
            if len(self._stated[own]) <= MOST_ENTRIES
        ]

    @cached_property
    def _entries(self) -> list[sp.Symbol]:
        """Of an observation that is one short vector of numbers."""
        (variable, *others), fit = self._model.columns, self._fit
        if others or len(variable.shape) != 1 or variable.space.categorical or self._steps.classes.supports_differ:
            return []
        count = np.size(fit.sample(1, seed=0)[0]) if self._model.family.normalised else 0
        return [sp.Symbol(f"{variable.name}_{k + 1}") for k in range(count)] if count <= MOST_ENTRIES else []

    @cached_property
    def _in_entries(self) -> sp.Expr | None:
        """The discriminant, which is compared with the compiled one at a draw."""
        if not self._entries:
            return None
        (variable,), exact = self._model.columns, np.vectorize(_exact, otypes=[object])
        values = {symbol.name: exact(value)[()] for symbol, value in self._stated.items()}
        values |= {symbol.name: prior for symbol, prior in zip(self._boundary.proportions, self._priors, strict=True)}
        values |= {variable.name: self._entries, str(variable.shape[0]): len(self._entries)}
        if self._model.sizes[1:]:
            return None
        found = in_entries(in_full(self._write.plain(self._boundary.total)), values, self._entries, self._model.signs)
        if found is not None:
            point = self._fit.sample(1, seed=0)[0]
            at = dict(zip(map(str, self._entries), np.ravel(point).tolist(), strict=True))
            agree(float(value_of(found, at)), np.subtract(*self._fit.log_joint(point)[0]), "stated discriminant", 100)
        return found

    def _curve(self) -> list[Step]:
        if self._in_entries is None:
            return []
        score, omega = self._steps.score(), self._steps.omega
        words = say("In the entries of {}, we choose {} where", self._write.whole(self._x), omega[1])
        steps = [result_step(EXAMPLE, "entries", words, [line(score, "=", self._in_entries, ">=", self._level)])]
        curve = (
            None if self._model.data[0].space.discrete else boundary_line(self._in_entries, self._level, self._entries)
        )
        return steps + ([result_step(EXAMPLE, "curve", "Equality gives the boundary:", [curve])] if curve else [])

    def _classified(self, points: Any) -> list[Step | Table]:
        require(
            len(self._model.columns) == 1 and np.ndim(points) > len(self._model.data[0].shape),
            "The option classify takes a list of observations, of a family with one variable and no covariates.",
        )
        steps, joint, chances = self._steps, self._fit.log_joint(points), self._fit.predict_proba(points)
        chosen = [list(self._fit.classes).index(label) + 1 for label in self._fit.predict(points)]
        rows = tuple(
            ((_array(point),), (_rounded(logs[0] - logs[1]),), (_rounded(own[0]),), (steps.omega[k],))
            for point, logs, own, k in zip(points, joint, chances, chosen, strict=True)
        )
        header = ((self._write.whole(self._x),), (steps.score(),), (steps.posterior(1),), ("Choice",))
        worked = self._by_bayes_rule(points[0], np.exp(joint[0]))
        words = "With the discriminant and the choice:" if worked and len(rows) == 1 else "At the given observations:"
        return [*worked, Step(EXAMPLE, "points", (words,), detail=Detail.BRIEF), Table(EXAMPLE, header, rows)]

    def _by_bayes_rule(self, point: Any, joint: np.ndarray) -> list[Step]:
        """One observation's posterior in numbers. `joint` is the compiled classifier's."""
        if joint.max() < _LEAST_JOINT or not self._model.family.normalised:
            return []
        x, steps, lines = self._write.whole(self._x), self._steps, []
        for k, label in enumerate(LABELS):
            density = Call(self._write.f, sp.Tuple(Given(x, steps.omega[label])), sp.Tuple())
            numbers = map(
                _rounded, [float(self._priors[k]), *self._factors(point, k, joint[k] / float(self._priors[k]))]
            )
            name = in_order(self._boundary.proportions[k], density)
            lines.append(line(name, "=", Factors(*numbers), "=", _rounded(joint[k])))
        share = Ratio(_rounded(joint[0]), InOrder(*map(_rounded, joint)))
        lines.append(line(steps.posterior(1), "=", share, "=", _rounded(joint[0] / joint.sum())))
        words = say(
            "At {}, multiply each class's proportion by its density. Divide by the total to get the posterior:",
            line(x, "=", _array(point)),
        )
        return [Step(EXAMPLE, "bayes rule", words, tuple(lines), detail=Detail.BRIEF)]

    def _factors(self, point: Any, k: int, density: float) -> Sequence[float]:
        """One for each entry of a short observation, if the density is their product."""
        (variable,), values = self._model.columns, {symbol.name: own for symbol, own in self._members[k].items()}
        if np.ndim(point) != 1 or len(point) > _MOST_FACTORS:
            return [density]
        sliced = [
            {name: own[j : j + 1] if np.ndim(own) == 1 else own for name, own in values.items()}
            for j in range(len(point))
        ]
        alone = (own | {variable.name: [x], str(variable.shape[0]): 1} for own, x in zip(sliced, point, strict=True))
        found = np.array([number_of(sp.exp(self._write.plain(self._model.log_density)), own) for own in alone], float)
        return found.tolist() if np.isclose(found.prod(), density, rtol=1e-9, atol=0) else [density]

    def _rule(self) -> list[Step]:
        steps, omega = self._steps, self._steps.omega
        costs = (
            (sp.log(steps.cost[2, 1] / steps.cost[1, 2]), "=")
            if self._level != 0 and not any(self._loss.diagonal())
            else ()
        )
        words = say("We choose {} where {}.", omega[1], line(steps.score(), ">=", *costs, self._level))
        if steps.classes.supports_differ:
            words += (" Where only one class allows the data, we choose that one.",)
        if self._regions is None:
            return [Step(EXAMPLE, "rule", words, detail=Detail.BRIEF)] if costs or self._in_entries is None else []
        if len(self._regions) == 1:
            words += say(" With these values, {} is always chosen.", omega[self._regions[0].chosen + 1])
            return [Step(EXAMPLE, "rule", words, detail=Detail.BRIEF)]
        lines = [self._bounds(region) for region in self._regions]
        x = self._write.plain(self._x)
        if not self._cuts:
            return [result_step(EXAMPLE, "regions", words + say(" Solving for {} gives the regions:", x), lines)]
        cuts = tuple(line(name, "=", cut, *_approximately(cut)) for cut, name in self._cuts.items())
        return [
            Step(EXAMPLE, "cuts", words + say(" Solving for {}, the choice changes at", x), cuts, detail=Detail.BRIEF),
            result_step(EXAMPLE, "regions", "So the decision regions are", lines),
        ]

    @cached_property
    def _cuts(self) -> dict[sp.Expr, sp.Expr]:
        """Names for the ends of the regions, unless they are all plain numbers."""
        cuts = [region.high for region in (self._regions or [])[:-1]]
        if all(cut.is_Number for cut in cuts):
            return {}
        is_threshold = [weight.statistic for weight in self._boundary.weights] == [self._x] and self._level == 0
        letter = self._write.names.kept("threshold" if is_threshold else "cut", "c", "h", "u")
        return {
            cut: Named(sp.IndexedBase(letter)[k] if cuts[1:] else sp.Symbol(letter), cut)
            for k, cut in enumerate(cuts, 1)
        }

    def _bounds(self, region: DecisionRegion) -> Line:
        x, (low, high, chosen), regions = self._write.plain(self._x), region, self._regions or []
        is_discrete, note = self._model.data[0].space.discrete, say("choose {}", self._steps.omega[chosen + 1])
        below, above = (
            sign + ("=" if is_discrete or self._owner(end) == chosen else "") for sign, end in (("<", high), (">", low))
        )
        start = above.replace(">", "<")
        low, high = (self._cuts.get(end, end) for end in (low, high))
        if low == high:
            return line(x, "=", low, note=note)
        if region in (regions[0], regions[-1]):
            relation, end = (below, high) if region == regions[0] else (above, low)
            return line(x, relation, end, note=note)
        return line(low, start, x, below, high, note=note)

    def _owner(self, cut: sp.Expr) -> int:
        """The class that is chosen at an end of a region. On the boundary itself that is the first."""
        ends = [self._of_class(self._model.data[0].space.end(side), k) for side in SIDES for k in (0, 1)]
        if cut.is_finite and cut in ends:
            with suppress(SymgenError):
                return list(self._fit.classes).index(self._fit.predict([float(cut)])[0])
        return 0

    def _error(self) -> Step:
        error = self._fit.bayes_error()
        name = Probability(Words("error")) if self._fit.loss is None else Words("risk")
        what = "probability of error" if self._fit.loss is None else "expected loss, or risk,"
        if self._regions is None:
            how = {"closed form": "from its closed form", "exact sum": "by summing over all the outcomes"}
            words: Prose = (f"The {what} is, {how.get(error.method, 'by numerical integration')},",)
            if self._boundary.distance is not None and self._fit.loss is None:
                square = _rounded(float(formula_of(self._boundary, self._boundary.distance)(self._fit)))
                words = say("The squared Mahalanobis distance is {}. By the formula above, the {} is", square, what)
            if error.stderr:
                words = say(f"By simulation, with a standard error of {{}}, the {what} is", _rounded(error.stderr, 2))
            return result_step(EXAMPLE, "error", words, [line(name, "approx", _rounded(error))])
        terms = [term for k in (0, 1) for region in self._regions if (term := self._term(k, region))]
        totals, masses, values = zip(*terms, strict=True) if terms else ((), (), ())
        lines, claims = [line(name, "=", InOrder(*totals))], [sum(values)]
        closed = None if None in masses else multiplied_out(sp.Add(*masses))
        if closed is not None and terms:
            brackets = [self._by_antiderivative(k, r) for k in (0, 1) for r in self._regions if self._term(k, r)]
            if closed.has(Phi) and self._cuts:
                brackets = [self._standardised(k, r) for k in (0, 1) for r in self._regions if self._term(k, r)]
            lines += [line(None, "=", InOrder(*brackets))] if None not in brackets else []
            exact = InOrder(*masses) if closed.count(Phi) > 2 else closed
            lines.append(line(None, "=" if (shown := exact.replace(Phi, _short_tail)) == exact else "approx", shown))
            claims.append(float(without_phi(closed)))
        if any(abs(claim - error) > ROUGH_QUADRATURE * (1 + abs(error)) + 5 * error.stderr for claim in claims):
            raise fault(f"the error of the stated classes is {claims} by their regions, and should be {error:.8g}")
        if closed is None or not closed.is_Rational:
            lines.append(line(None, "approx", _rounded(claims[-1])))
        cost = "" if self._fit.loss is None else " and the cost"
        words = (f"The {what} adds up each class's chance of a wrong region, times its proportion{cost}:",)
        return result_step(EXAMPLE, "error", words, lines)

    def _by_antiderivative(self, k: int, region: DecisionRegion) -> sp.Expr | None:
        """One class's share of the risk, by its distribution function, where that is elementary."""
        model, write, space = (
            self._model,
            self._write,
            self._model.data[0].space.map(lambda end: self._of_class(end, k)),
        )
        kernel = ScalarDensity(
            self._of_class(model.log_density, k).xreplace({self._x: (t := sp.Dummy(real=True))}), t, space, (), ()
        )
        found = None if space.discrete else cumulative_of(kernel)
        if found is None or found.below.has(Phi, sp.Piecewise, sp.lowergamma):
            return None
        ends = (self._cuts.get(end, end) for end in (max(region.low, space.low), min(region.high, space.high)))
        primitive = found.below.replace(Arccot, lambda u: sp.pi / 2 - sp.atan(u)).xreplace({t: self._x})
        primitive = multiplied_out(primitive).as_independent(self._x, as_Add=True)[1]
        inside = {self._x: between(max(region.low, space.low), min(region.high, space.high))}
        slope, density = (
            own.xreplace(inside) for own in (primitive.diff(self._x), self._of_class(density_of(model), k))
        )
        agree(float(slope), float(density), "antiderivative of a class's density")
        return (
            self._priors[k]
            * self._loss[k, region.chosen]
            * Evaluated(write.plain(primitive), write.plain(self._x), *ends)
        )

    def _standardised(self, k: int, region: DecisionRegion) -> sp.Expr | None:
        """The same in the normal distribution function, at the names of the ends."""
        space, names = self._model.data[0].space, {cut: sp.Dummy(real=True) for cut in self._cuts}
        ends = max(region.low, self._of_class(space.low, k)), min(region.high, self._of_class(space.high, k))
        density = self._of_class(density_of(self._model), k)
        low, high = (names.get(end, end) for end in ends)
        mass = mass_between(density, self._x, low, high, self._model.signs)
        if mass is None or any(not own.is_number and own.count(sp.Dummy) > 1 for own in mass.atoms(Phi)):
            return None
        shown = mass.xreplace({name: self._cuts[cut].args[0] for cut, name in names.items()})
        return self._weighted(k, region, Bracketed(shown) if shown.is_Add else shown)

    def _weighted(self, k: int, region: DecisionRegion, chance: sp.Expr) -> sp.Expr:
        """With the cost and the proportion in sight."""
        return in_order(self._loss[k, region.chosen], self._priors[k], chance)

    def _term(self, k: int, region: DecisionRegion) -> tuple[sp.Expr, sp.Expr | None, float] | None:
        """One class's share of the risk from one region: as written, in closed form, and by the checker's rule."""
        model, write, space = self._model, self._write, self._model.data[0].space
        low, high = max(region.low, self._of_class(space.low, k)), min(region.high, self._of_class(space.high, k))
        weight, density = self._priors[k] * self._loss[k, region.chosen], self._of_class(density_of(model), k)
        if weight == 0 or low > high or (low == high and not space.discrete):
            return None
        limits = (write.plain(self._x), *(self._cuts.get(end, end) for end in (low, high)))
        total = (sp.Sum if space.discrete else sp.Integral)(write.plain(density), limits)
        if not space.discrete:
            mass = mass_between(density, self._x, low, high, model.signs)
        elif low == high:
            mass = density.xreplace({self._x: low})
            total = Bracketed(write.plain(mass))
        else:
            mass = None
        member = {symbol.name: float(value) for symbol, value in self._members[k].items()}
        ends = [float(end) for end in (low, high) if end.is_finite]
        found = self._steps.classes.whole.checker.integrator.masses(member, ends)
        value = found.masses[(found.points >= float(low)) & (found.points <= float(high))].sum()
        return self._weighted(k, region, total), mass and weight * mass, float(weight * value)

    def _figure(self) -> list[Plot]:
        is_in_plane = len(self._entries) == 2 and not self._model.data[0].space.discrete
        if not (self._is_on_line or is_in_plane):
            return []
        rows, labels = self._fit.sample(200 if is_in_plane else 2000, seed=0)
        picture = Picture(self._model, self._fit, rows, {}, None, [f"class {label}" for label in LABELS])
        plots = picture.decisions(1 * (labels == self._fit.classes[1]), "Draws from each class")
        return [replace(plot, section=EXAMPLE) for plot in plots]


def _exact(value: Any) -> sp.Expr:
    """The simple fraction, or root of one, that a float stands for."""
    for power in (1, 2) if np.isfinite(value := float(value)) else ():
        simple = Fraction(abs(value) ** power).limit_denominator(_GREATEST_DENOMINATOR)
        if abs(simple - abs(value) ** power) <= _ROUNDING * simple and bool(simple) == bool(value):
            return int(np.sign(value)) * sp.root(sp.Rational(simple), power)
    return sp.Float(value)


def _array(value: Any) -> sp.Basic:
    if not np.ndim(value):
        return _exact(value)
    return sp.ImmutableMatrix(np.reshape(value, (len(value), -1))).applyfunc(_exact)


def _rounded(value: float, digits: int = 4) -> sp.Float:
    return sp.Float(f"{value:.{digits}g}")


def _short_tail(z: sp.Expr) -> sp.Expr:
    return Phi(z if size(z) <= _LONGEST_ARGUMENT else _rounded(float(z)))


def _approximately(end: sp.Expr) -> tuple[Any, ...]:
    return () if end.is_Number else ("approx", _rounded(float(end)))
