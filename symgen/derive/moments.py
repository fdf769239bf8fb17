"""The method of moments."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np
import sympy as sp
from scipy import optimize

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.nodes import Avg, holds, size
from symgen.algebra.roots import by_function
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES, Positive, Real, Space
from symgen.algebra.tidy import factored, multiplied_out, shortest, upright, with_joined_exponentials
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledMoments
from symgen.codegen.module import module_of
from symgen.derive.bayes.display import product_form
from symgen.derive.bayes.results import in_order
from symgen.derive.derivation import require_family
from symgen.derive.information.expectation_steps import expectation_steps, letters_explained
from symgen.derive.likelihood.plots import FIT
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.derive.tables import sample_facts
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.record.recipe import Assignment, Condition, Recipe, Search
from symgen.record.sheet import Plot, Sheet, Table
from symgen.record.steps import Detail, Line, Prose, Step, as_number, line, listing, result_step, say, working_step
from symgen.record.writer import Writer, in_full
from symgen.record.written import Evaluated, Expected, InOrder, Variance, times
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, name_of
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.solve.matching import Solved, put_back, solve_in_turn
from symgen.verify.boxes import Reference
from symgen.verify.checker import Checker
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of
from symgen.verify.family import check_family
from symgen.verify.means import mean_by_quadrature

POPULATION, EQUATIONS, RESULT = "Moments of the distribution", "Matching the moments", "Result"
SAMPLING, EXISTENCE = "Bias and variance", "Cautions"
_PLAIN = ("expectation by sum", "expectation by antiderivative")
"""Steps that would only repeat the moments."""
MAX_ORDER = 4
_COUNTS = ("no", "one", "two", "three", "four")
_ORDINALS = ("first", "second", "third", "fourth")


def moments(family: Family) -> "MethodOfMoments":
    """Derive the estimates at which a family's lowest moments equal the sample's."""
    require_family(family, "moments")
    require(family.params, "The family has no parameter to estimate. Declare one in params.")
    variables = family.data | family.params | family.known
    is_plain = not any(family.shape_of(key) or s.categorical or s.circular for key, s in variables.items())
    require(
        is_plain and len(family.data) == 1 and not (family.given or family.constraints),
        "The method of moments takes a family of one observed number, without arrays, labels, angles, covariates or "
        "constraints. Use sg.mle for this one.",
    )
    return MethodOfMoments(family)


class MethodOfMoments(DerivationOfResults):
    """`estimates` has the closed forms, and `equations` the moments that are matched, by their order."""

    _FIT_OPTIONS = ("weights", "start")

    def __init__(self, family: Family) -> None:
        self._model = model = model_of(family)
        check_family(Checker(model))
        self._expectations, self._raw = _lowest_moments(family)
        self._checker, self._x, write = self._expectations.checker, model.data[0].symbol, Writer(model)
        self.results = Results(write)
        super().__init__(write, "the method of moments", ())
        self._name_moments()
        self._stages = solve_in_turn(self._equations, model.parameters, self._signs, self._gives_back)
        self._closed = put_back(self._stages, self._signs)
        self._open = [stage for stage in self._stages if stage.value is None]
        self.status = "implicit" if self._open else "closed"
        steps = [*model_steps(write), *self._population(), *self._matching(), self._result()]
        self.steps = self.results.checked([*steps, *self._sampling(), *self._existence()], self._trials())

    @cached_property
    def estimates(self) -> ByName[sp.Expr]:
        closed = (variable for variable in self._model.params if variable.symbol in self._closed)
        return ByName({variable.public: self._formula(f"estimate:{variable.name}") for variable in closed})

    @cached_property
    def equations(self) -> dict[int, sp.Eq]:
        write = self._write
        sides = {j: (write.plain(moment), write.mean(Avg(self._x**j))) for j, moment in self._raw.items()}
        return {j: sp.Eq(*map(in_full, pair), evaluate=False) for j, pair in sides.items()}

    def sheet(self, options: Mapping[str, Any]) -> tuple[Sheet, dict[str, Any]]:
        """These estimates are never marked MLE."""
        return super().sheet({**options, "estimate": "hat"})

    def compile(self) -> CompiledMoments:
        """The estimator, as generated NumPy."""
        return self._estimator

    @cached_property
    def _estimator(self) -> CompiledMoments:
        model, statistics = self._model, self._statistics
        errors = (sp.log(s.left / s.right) if self._signs.of(s.right) == 1 else s.left - s.right for s in self._open)
        mismatch = -sp.Add(*(error**2 for error in errors)).xreplace(statistics)
        spaces = {v.symbol: v.space for v in self._checker.model.params if v.symbol not in self._closed}
        closed = tuple(Assignment(p, value.xreplace(statistics)) for p, value in self._closed.items())
        conditions = tuple(
            Condition(margin.xreplace(statistics), f"No moment estimate exists: {cause}. Check the data.")
            for margin, cause in self._margins.items()
        )
        search = Search(spaces, True) if spaces else None
        title = f"{self.family.name}, by moments" if self.family.name else "Fit by moments"
        recipe = Recipe(
            model, mismatch, () if search else closed, search, closed if search else (), mismatch, conditions
        )
        return CompiledMoments(kernel_source(module_of(recipe, title, None, None)))

    def _name_moments(self) -> None:
        """A sample moment is a symbol while the equations are solved. Beside the mean, the second is the variance."""
        write, x, signs = self._write, self._x, self._expectations.signs
        self._equations: list[tuple[sp.Expr, sp.Expr]] = []
        self._statistics: dict[sp.Expr, sp.Expr] = {}
        spaces, own = {}, self._model.data[0].space
        for order, moment in self._raw.items():
            is_variance = order == 2 and 1 in self._raw
            moment = simplified(moment - self._raw[1] ** 2, signs) if is_variance else moment
            is_positive = order % 2 == 0 or signs.of(x) == 1
            wishes = ("s", "S", "v") if is_variance else (f"m_{order}", f"M_{order}")
            name = write.names.marked(x.name, "bar") if order == 1 else write.names.fresh(*wishes)
            mark = sp.Symbol(name, **{"positive" if is_positive else "real": True})
            self._statistics[mark] = sp.sqrt(Avg((x - Avg(x)) ** 2)) if is_variance else Avg(x**order)
            self._equations.append((moment, mark**2 if is_variance else mark))
            spaces[mark] = Positive if is_positive else Real
            if order == 1 and not holds(sp.Tuple(own.low, own.high), self._model.parameters):
                spaces[mark] = Space(own.low, own.high)
            if order > 1:
                self.results.meanings[write.plain(mark)] = write.mean(self._statistics[mark], bars=is_variance)
        self._signs = signs.assuming(spaces)

    def _gives_back(self, unknown: sp.Expr, root: sp.Expr) -> bool:
        table = self._checker.points.table
        own = {right.as_base_exp()[0]: left ** (1 / right.as_base_exp()[1]) for left, right in self._equations}
        errors = [abs(table(root.xreplace(own) - unknown, member)) for member in self._checker.members]
        errors = [error for error in errors if error < np.inf]  # A member such as zero trials has no such moments.
        return bool(errors) and max(errors) < 1e-9

    def _population(self) -> list[Step]:
        write, x, (variable,), results = self._write, self._x, self._model.data, self.results
        space, density, lines = variable.space.map(write.plain), write.plain(density_of(self._model)), []
        unworked: list[sp.Expr] = []
        for order in range(1, max(self._raw) + 1):
            if (moment := self._raw.get(order) or self._expectations.of(x**order)) is None:
                continue
            power, limits = write.plain(x) ** order, (write.plain(x), space.low, space.high)
            body = sp.powsimp(power * density, combine="exp")
            total = [(sp.Sum if space.discrete else sp.Integral)(body, limits)] if space.step in (None, 1) else []
            worked, note = self._integrated(order)
            prompt = say("the expectation of {}", power)
            reference = partial(self._mean_of, lambda points, order=order: points**order)
            result = Result(f"moment_{order}", prompt, Expected(power), moment, reference, working=(*total, *worked))
            own = results.line(result, note)
            how = [] if worked else expectation_steps(write, self._expectations, [x**order])
            if any(step.rule not in _PLAIN for step in how):
                unworked.append(x**order)
            else:
                lines.append(own)
        count, narrowed = len(self._raw), zip(self._checker.model.params, self._model.params, strict=True)
        needs = [line(write.plain(v.symbol), ">", v.space.low) for v, declared in narrowed if v.space != declared.space]
        needed = (
            "is one parameter, so one moment is"
            if count == 1
            else f"are {_COUNTS[count]} parameters, so {_COUNTS[count]} moments are"
        )
        reason = say(f"There {needed} needed.")
        reason += (
            (" A moment that tells nothing new about the parameters is passed over.",) if count < max(self._raw) else ()
        )
        reason += say(" For the moments to be finite, suppose that {}.", listing(needs)) if needs else ()
        steps = [working_step(POPULATION, "moments", reason, lines, Detail.BRIEF)]
        steps += [
            replace(step, section=POPULATION, detail=Detail.BRIEF)
            for step in expectation_steps(write, self._expectations, unworked)
        ]
        if 1 in self._raw and 2 in self._raw:
            name, working = Variance(write.plain(x)), Expected(write.plain(x) ** 2) - Expected(write.plain(x)) ** 2
            value = self._equations[1][0]
            variance = Result("variance", say("the variance of {}", write.plain(x)), name, value, self._variance)
            steps.append(
                Step(
                    POPULATION,
                    "variance",
                    ("The variance is therefore",),
                    (results.line(replace(variance, working=(working,))),),
                )
            )
        return steps + letters_explained(POPULATION, self._raw.values())

    def _integrated(self, order: int) -> tuple[list[sp.Expr], Prose]:
        """A moment's integral by its antiderivative, if it is one of powers, or else by an integral identity."""
        write, x, space, signs = self._write, self._x, self._model.data[0].space, self._expectations.signs
        if space.discrete:
            return [], ()
        parts = sp.Add.make_args(sp.expand(x**order * density_of(self._model)))
        terms = [
            (sp.powsimp(part.xreplace({x: 1})), simplified(x * derivative(part, x) / part, signs)) for part in parts
        ]
        if all(not holds(k, [x]) and k != -1 for _, k in terms):
            weights = {k + 1: sp.Add(*(c for c, own in terms if own == k)) for _, k in terms}
            weights = {k: shortest(c, sp.factor(c)) for k, c in weights.items()}
            primitive = sp.Add(*(write.plain(c * x**k / k) for k, c in weights.items()))
            return [Evaluated(primitive, write.plain(x), write.plain(space.low), write.plain(space.high))], ()
        found = integrand_of(self._model.log_density + order * sp.log(x), x, space, signs) if signs.of(x) == 1 else None
        if found is None:
            return [], ()
        note = say(f"{found.NAME} integral") + (say(" in {}", write.plain(found.inner)) if found.inner != x else ())
        return [in_order(*(product_form(write, part) for part in (found.outside, found.log_normaliser)))], note

    def _mean_of(self, function: Any, values: Reference) -> float | None:
        return mean_by_quadrature(self._checker, values, function)

    def _variance(self, values: Reference) -> float | None:
        mean = self._mean_of(lambda points: points, values)
        return None if mean is None else self._mean_of(lambda points: (points - mean) ** 2, values)

    def _matching(self) -> list[Step]:
        write, lines = self._write, []
        for left, right in self._equations:
            statistic = right.xreplace(self._statistics)
            spelt = write.mean(statistic, bars=right.is_Pow)
            write.mean(statistic, bars=True)  # The mean's bar is brought in.
            lines.append(line(write.plain(left), "=", write.plain(right), "=", spelt))
        words = "Set each equal to the same moment of the sample" if lines[1:] else "Set it equal to the sample's"
        if any(right.is_Pow for _, right in self._equations):
            words += ". Once the means agree, matching the second moments is the same as matching the variances"
        steps = [Step(EQUATIONS, "equations", (f"{words}:",), tuple(lines), detail=Detail.BRIEF)]
        for k, stage in enumerate(self._stages):
            name, sides = write.plain(stage.unknown), (write.plain(stage.left), "=", write.plain(stage.right))
            shown = [line(*sides)] if stage.left != self._equations[k][0] else []
            which = f"the {_ORDINALS[k]}" if lines[1:] else "this"
            if stage.value is None:
                reason = say(f"Put that into {which} equation:") if shown else ()
            else:
                reason = say(
                    f"Put that into {which}, and solve for {{}}:" if shown else f"Solve {which} for {{}}:", name
                )
                shown += self._cleared(stage)
                note = say("the root in the range of {}", name) if stage.is_chosen else ()
                shown.append(line(name, "=", write.plain(stage.value), note=note))
            is_idle = stage.left == stage.unknown or (not lines[1:] and len(shown) == 1)
            steps += [Step(EQUATIONS, "solve", reason, tuple(shown))] if reason and not is_idle else []
        return steps

    def _cleared(self, stage: Solved) -> list[Line]:
        """The equation without its denominator, where that holds the unknown."""
        above, below = sp.fraction(factored(stage.left))
        if not (holds(below, [stage.unknown]) and (holds(above, [stage.unknown]) or below.has(sp.Add))):
            return []
        plain = self._write.plain
        return [
            line(
                plain(upright(above, self._signs)),
                "=",
                times(plain(stage.right), plain(below)),
                note=say("multiply by {}", plain(below)),
            )
        ]

    def _result(self) -> Step:
        write, hats, results = self._write, self._model.parameters, self.results
        lines = [line(write.mean(stage.left, hats), "=", write.plain(stage.right)) for stage in self._open]
        for parameter in hats:
            value, name = self._closed.get(parameter), parameter.name
            result = Result(
                f"estimate:{name}",
                say("the method-of-moments estimate of {}", write.plain(parameter)),
                write.hat(parameter),
                value,
                methodcaller("get", write.hat(parameter).name),
                hats,
                function=lambda data, /, _name=name, **values: self.compile().fit(data, **values).params[_name],
                marking={"fit": self._searched} if self._open else {},
            )
            shown = results.line(result)
            lines += [] if value is None else [shown]
        if self._open:
            names = listing([write.hat(stage.unknown) for stage in self._open])
            reason = say("No closed form is found for {}, which is computed numerically. The estimates satisfy", names)
        else:
            opening = (
                "Putting each back, the" if self._stages[0].value != self._closed[self._stages[0].unknown] else "The"
            )
            opening = opening if hats[1:] else "The"
            reason = (f"{opening} method-of-moments {'estimates are' if hats[1:] else 'estimate is'}",)
        return result_step(RESULT, "result", reason, lines)

    def _searched(self, sample: Mapping[str, Any]) -> Mapping[str, Any]:
        known = {variable.name: float(sample[variable.name]) for variable in self._model.known}
        return self.compile().fit(np.asarray(sample[self._x.name], float), values=known).params

    def _sampling(self) -> list[Step]:
        """For one parameter. The estimate is a function of one mean, so the delta method gives its variance."""
        (theta, *others), write, n = self._model.parameters, self._write, self.results.n
        (order, moment), *_ = self._raw.items()
        spread = None if others else self._expectations.variance(self._x**order)
        hat, mark = write.hat(theta), write.plain(self._equations[0][1])
        if spread is None:
            return []
        slope, power = simplified(derivative(moment, theta), self._signs), write.plain(self._x) ** order
        variance = simplified(spread / slope**2, self._signs) / n

        def reference(values: Reference) -> float | None:
            step = 1e-4 * (abs(values[theta.name]) or 1)
            low, mean, high = (
                self._mean_of(lambda points: points**order, {**values, theta.name: values[theta.name] + k * step})
                for k in (-1, 0, 1)
            )
            own = None if None in (low, mean, high) else self._mean_of(lambda t: (t**order - mean) ** 2, values)
            return own and own * (2 * step / (high - low)) ** 2 / values[write.n.name]  # type: ignore[operator]

        is_linear = not holds(slope, [theta])
        prompt = say(f"the {'' if is_linear else 'large-sample '}variance of the moment estimate {{}}", hat)
        result = Result(f"estimator_variance:{theta.name}", prompt, Variance(hat), variance, reference)
        of_mean = line(Variance(mark), "=", Variance(power) / write.n, "=", self.results.written(spread / n))
        square = self._expectations.of(self._x ** (2 * order))
        of_one = line(
            Variance(power), "=", InOrder(Expected(power**2), -(Expected(power) ** 2)), "=", write.plain(spread)
        )
        opening = say(
            "In the same way as above, {}. The observations are independent, so {} and",
            line(Expected(power**2), "=", write.plain(square)),
            line(Expected(mark), "=", write.plain(moment)),
        )
        if is_linear:
            reason = say(
                "The estimate is linear in {}, so it is unbiased, {}. Its mean squared error is therefore its "
                "variance:",
                mark,
                line(Expected(hat), "=", write.plain(theta)),
            )
            last = self.results.box(SAMPLING, reason, result)
        else:
            reason = say(
                "By the law of large numbers the estimate is consistent. The expectation of {} has the derivative {} "
                "in {}. By the delta method, the estimate is approximately normal for large {}, and its variance is "
                "that of {} over the square of this derivative:",
                mark, write.plain(slope), write.plain(theta), write.n, mark,
            )  # fmt: skip
            last = self.results.box(SAMPLING, reason, result)
            last = replace(last, lines=(replace(last.lines[0], relations=("approx",)),))
        return [Step(SAMPLING, "mean", opening, (of_one, of_mean)), last]

    @cached_property
    def _margins(self) -> dict[sp.Expr, str]:
        """What must be positive for the closed forms to be defined and in their spaces, with what it means if not."""
        signs, found = self._signs, {}
        for right in (right for _, right in self._equations if right.is_Pow):
            found[right] = "the observations are all equal"
        wanted = []
        for variable in (v for v in self._model.params if v.symbol in self._closed and not self._open):
            value, space = self._closed[variable.symbol], variable.space.map(lambda end: end.xreplace(self._closed))
            margins = [side * (space.end(side) - value) for side in SIDES if not space.end(side).is_infinite]
            margins += [power.base for power in value.atoms(sp.Pow) if not power.exp.is_Integer]
            wanted += [(upright(factored(margin), signs), variable.name) for margin in margins]
        for margin, name in sorted(wanted, key=lambda pair: size(pair[0])):
            sign, bases = 1, []
            for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(margin)):
                if multiplied_out(-base) in found and power.is_odd:
                    sign = -sign
                elif signs.of(base**power) != 1 and multiplied_out(base) not in found:
                    bases.append(base)
            kept = multiplied_out(sp.Mul(sign, *bases))
            if kept != 1 and all(signs.of(kept - other) != 1 for other in found if not other.is_Pow):
                found.setdefault(kept, f"the sample's moments would put {name} outside its space")
        return found

    def _positive(self, margin: sp.Expr) -> Line:
        """As a bound on a sample moment, where it is linear in one."""
        write, marks = self._write, [mark for mark in self._statistics if margin.has(mark)]
        terms = by_function(margin, marks[0]) if len(marks) == 1 else {}
        if terms and terms.keys() <= {sp.S.One, marks[0]} and (sign := self._signs.of(terms[marks[0]])):
            bound = -terms.get(sp.S.One, sp.S.Zero) / terms[marks[0]]
            return line(write.plain(marks[0]), ">" if sign > 0 else "<", write.plain(bound))
        less, more = sp.sift(sp.Add.make_args(margin), lambda term: term.could_extract_minus_sign(), binary=True)
        return line(write.plain(sp.Add(*more)), ">", write.plain(-sp.Add(*less)))

    def _existence(self) -> list[Step]:
        write, steps = self._write, []
        if margins := [margin for margin in self._margins if not margin.is_Pow]:
            lines = [self._positive(margin) for margin in margins]
            steps.append(
                Step(
                    EXISTENCE,
                    "condition",
                    say("The result lies inside the parameter space only if {}.", listing(lines)),
                )
            )
        if any(self._model.moving_ends()):
            words = "The support depends on the parameters, and the fitted support may leave out some observations."
            steps.append(Step(EXISTENCE, "support", (words,)))
        if whole := [write.hat(v.symbol) for v in self._model.params if v.space.discrete]:
            steps.append(
                Step(
                    EXISTENCE,
                    "whole",
                    say("The estimate {} need not be a whole number, and in practice is rounded.", listing(whole)),
                )
            )
        return steps

    def _trials(self) -> Iterator[Reference]:
        """With the estimates from a numerical root of the equations, whose left sides quadrature checks."""
        checker, write, names = self._checker, self._write, [parameter.name for parameter in self._model.parameters]
        for member in checker.members:
            trial = checker.trial(member, 24)
            values = trial.values | {write.n.name: len(trial.rows)}
            values |= {m.name: value_of(write.mean(statistic), values) for m, statistic in self._statistics.items()}
            for key in (key for key in self.results.by_key if key.startswith(("moment", "variance"))):
                result = self.results.by_key[key]
                if (actual := result.reference(values)) is not None:
                    agree(float(checker.points.table(result.value, values)), actual, key, 10 * (1 + abs(actual)))

            def errors(point: Any, values: Reference = values) -> list[float]:
                at = values | dict(zip(names, point, strict=True))
                return [float(checker.points.table(left - right, at)) for left, right in self._equations]

            try:
                fitted = list(self._searched(values).values())
            except SymgenError:
                continue
            root = optimize.root(errors, fitted, tol=1e-12).x
            agree(fitted, root, "moment estimate", 10)
            yield values | {write.names.marked(name, "hat"): value for name, value in zip(names, root, strict=True)}

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        write, weights, estimator = self._write, arguments.get("weights"), self.compile()
        fit = estimator.fit(data, values=values, **arguments)
        sample = read(estimator.kernels, data, weights, values)
        marks = sp.Tuple(*(right for _, right in self._equations))
        numbers = self.results.compiled(marks.xreplace(self._statistics))(data, weights=weights, values=values)
        pairs = [*zip(map(write.plain, marks), numbers, strict=True)]
        pairs += [(write.hat(parameter), fit.params[parameter.name]) for parameter in self._model.parameters]
        table = Table(FIT, (("Quantity",), ("Value",)), tuple(((name,), (as_number(v),)) for name, v in pairs))
        return [Step(FIT, "data", sample_facts(write, fit.n, sample.constants, weights is not None)), table]


def _lowest_moments(family: Family) -> tuple[Expectations, dict[int, sp.Expr]]:
    """By order, as many as there are parameters, each telling something that the lower ones do not."""
    names = [name_of(key) for key in family.params]
    whole = [name for name in names if family.params[name].discrete]
    for candidate in _narrowed(family):
        checker = Checker(model_of(candidate))
        # A whole number has no score, so the expectations take it as known.
        expectations = Expectations(model_of(candidate.fix(*whole)) if whole else checker.model, checker)
        x, found, slopes = checker.model.data[0].symbol, {}, list[Any]()
        for order in range(1, MAX_ORDER + 1):
            if (moment := expectations.of(x**order)) is None:
                break
            row = [derivative(moment, parameter) for parameter in checker.model.parameters]
            row = [[float(checker.points.table(slope, member)) for slope in row] for member in checker.members[:4]]
            if np.linalg.matrix_rank(np.nan_to_num(np.stack([*slopes, row], 1)), rtol=1e-9).max() > len(slopes):
                found[order], slopes = with_joined_exponentials(shortest(moment, factored(moment))), [*slopes, row]
            if len(found) == len(names):
                return expectations, found
    checker = Checker(model_of(family))
    if all(checker.integrator.mean(member) is None for member in checker.members):
        raise SymgenError("The distribution has no finite mean, so it has no moments to match. Use sg.mle.")
    raise SymgenError(
        f"No closed forms were found for moments up to the {_ORDINALS[-1]} that determine {listed(names)}. They may "
        "be infinite for some values of the parameters. Narrow their spaces, fix one, or use sg.mle."
    )


def _narrowed(family: Family) -> Iterator[Family]:
    """The family, and then the parts of it in which a heavy tail may leave the moments finite."""
    yield family
    for least in range(1, MAX_ORDER + 2):
        for key in (key for key, space in family.params.items() if space.high.is_infinite and not space.discrete):
            if (space := family.params[key]).low.is_number and 0 <= space.low < least:
                narrowed = copy(family)
                narrowed.params = ByName({**family.params, key: space.with_end(-1, sp.S(least), True)})
                yield narrowed
