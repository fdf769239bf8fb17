"""A regressor's sheet: the marginal, the conditional density, its mean and variance, and the risk."""

from dataclasses import replace

import sympy as sp

from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.nodes import holds, size
from symgen.derive.conditional.statement import MARGINAL, block_steps, joint_steps
from symgen.derive.likelihood.statement import ranges_of
from symgen.model.family import Family
from symgen.model.model import Variable
from symgen.record.steps import Detail, Evidence, Line, Prose, Step, line, listing, say
from symgen.record.writer import Writer, matrix_product
from symgen.record.written import AsMatrix, Call, Covariance, Expected, Given, IntegralOver, Partial, SumOver, Variance
from symgen.solve.integrate.conditional.best_predictor import BestPredictor
from symgen.solve.integrate.conditional.moments import ConditionalMoments
from symgen.solve.integrate.expectation.distribution import density_of

CONDITIONAL, MEAN, RISK = "The conditional density", "The conditional mean", "The risk"
MAX_SHOWN = 90
"""A larger integrand is shown by its name."""
_NO_FORM = "No closed form was found, so the rest is computed numerically."


class RegressorSheet:
    def __init__(self, found: BestPredictor, write: Writer) -> None:
        self._found, self._write = found, write
        self.y, self.rest = write.plain(found.target.symbol), [write.whole(v.symbol) for v in found.rest]
        inputs = [write.whole(v.symbol) for v in found.model.given]
        covariates = inputs[len(self.rest) :]

        def density(subject: list[sp.Basic], given: list[sp.Basic]) -> sp.Expr:
            return Call(write.f, sp.Tuple(*([Given(sp.Tuple(*subject), *given)] if given else subject)), sp.Tuple())

        self.joint = density([write.whole(v.symbol) for v in found.partition.model.data], covariates)
        self.marginal, self.conditional = density(self.rest, covariates), density([self.y], inputs)
        self._given = lambda subject: Given(subject, *inputs)
        self.mean = Expected(self._given(self.y))
        self.variance = (Covariance if found.target.shape else Variance)(self._given(self.y))
        self.risk = sp.Symbol(write.names.kept("risk", "R", "Q"))

    @property
    def integrand(self) -> sp.Expr | None:
        """Of the risk, where it is short enough to show."""
        found = self._found
        is_short = found.moments and found.variance and size(found.error) + size(found.moments.total) <= MAX_SHOWN
        return found.error * found.moments.total if found.moments and is_short else None

    def steps(self, declared: Family) -> tuple[Step, ...]:
        found = self._found
        opening = [*joint_steps(declared, found, self._write, self.joint), *block_steps(found, self._write)]
        return (*opening, *self._marginal(), self._conditional(), *self._moments(), *self._risk())

    def over(self, body: sp.Expr, variable: Variable) -> sp.Expr:
        """The integral, or the sum, over a variable's range."""
        symbol, space = self._write.whole(variable.symbol), variable.space.map(self._write.plain)
        if variable.shape or space.step not in (None, 1):
            return (SumOver if space.discrete else IntegralOver)(body, symbol)
        return (sp.Sum if space.discrete else sp.Integral)(body, (symbol, space.low, space.high))

    def _marginal(self) -> list[Step]:
        found, moments, plain = self._found, self._found.moments, self._write.plain
        verb = "Sum" if found.target.space.discrete else "Integrate"
        reason = say("{} the joint over {}, with {} held fixed.", verb, self.y, listing(self.rest))
        if found.target not in found.partition.model.data:
            ranges = (ranges_of(self._write, variables, ()) for variables in (found.rest, found.model.data))
            reason = say("The support can also be read the other way round: {}, and then {}. {}", *ranges, reason)
        lines = [line(self.marginal, "=", self.over(self.joint, found.target))]
        if moments is None:
            lines.append(line(None, "=", self.over(plain(density_of(found.model)), found.target)))
            return [Step(MARGINAL, "marginal", say("{} {}", reason, _NO_FORM), tuple(lines), detail=Detail.BRIEF)]
        result = line(self.marginal, "=", plain(moments.total))
        if moments.rule in ("sum", "antiderivative"):
            lines.append(line(None, "=", self.over(plain(density_of(found.model)), found.target), "=", result.terms[1]))
            return [self._brief(MARGINAL, "marginal", reason, *lines)]
        working, closing = self._working(moments)
        return [
            Step(MARGINAL, "integral", reason, tuple(lines)),
            *working,
            self._brief(MARGINAL, "marginal", closing, result),
        ]

    def _working(self, moments: ConditionalMoments) -> tuple[list[Step], Prose]:
        """The steps of the rule, and then the words that lead to its result."""
        plain, names, y = self._write.plain, self._write.names, self.y
        facts = {name: plain(value) for name, value in moments.facts.items()}
        if "square" in moments.rule:
            return self._square(moments)
        a, b, k, u = (sp.Symbol(names.kept(name, *name)) for name in ("aAr", "bBs", "kjl", "uwt"))
        if moments.rule == "series":
            reason = say("With {}, each term divided by the one before has the form", line(k, "=", facts["count"]))
            term = sp.IndexedBase(names.kept("term", "t", "c"))
            ratio = line(term[k + 1] / term[k], "=", (a * k + b) / (k + 1))
            constants = [line(a, "=", facts["growth"]), line(b, "=", facts["first"])]
            kind, total = ("exponential", sp.exp(b)) if facts["growth"] == 0 else ("binomial", (1 - a) ** (-b / a))
            closing = say("So this is the {} series, whose sum is {}:", kind, term[0] * total)
            return [Step(MARGINAL, "series", reason, (ratio, *constants), evidence=Evidence.PROVED)], closing
        u, change = (y, ()) if facts["u"] == y else (u, say("Put {}. ", line(u, "=", facts["u"])))
        c = sp.Symbol(names.kept("end", "c", "C"))
        assert (integrand := moments.integrand)
        roles = list(integrand.constants)
        letters = dict(zip(roles, (a, b if integrand.end is None else c), strict=True))
        integral, value = integrand.identity(u, letters)
        identity, constants = line(integral, "=", value), [line(letters[name], "=", facts[name]) for name in roles]
        if integrand.end is not None:
            constants[-1] = line(c, "=", facts["u"].xreplace({y: facts[roles[-1]]}))
        reason = say("{}What holds {} is then the {} integral", change, y, moments.rule)
        if not change:
            reason = say("The factors that hold {} make the {} integral", y, moments.rule)
        step = Step(MARGINAL, "identity", reason, (identity,), evidence=Evidence.PROVED)
        return [step], say("with {}. So", listing(constants))

    def _square(self, moments: ConditionalMoments) -> tuple[list[Step], Prose]:
        write, y = self._write, self.y
        assert moments.mean and moments.variance
        centre, spread = write.plain(moments.mean.value), write.plain(moments.variance.value)
        names = write.names.kept("centre", "m", "c"), write.names.kept("spread", *("CV" if y.is_Matrix else "vs"))
        if y.is_Matrix:
            m, v = sp.MatrixSymbol(names[0], *y.shape), sp.MatrixSymbol(names[1], y.rows, y.rows)
            residual, total = sp.MatAdd(y, -m), sp.sqrt((2 * sp.pi) ** y.rows * sp.Determinant(v))
            square = sp.Trace(matrix_product(sp.Transpose(residual), sp.Inverse(v), residual)) / 2
            gap = self._found.target.symbol - moments.facts["offset"]
            grad = write.plain(moments.facts["linear_term"] - moments.facts["precision"] * gap)
        else:
            m, v = sp.symbols(names)
            square, total, grad = (y - m) ** 2 / (2 * v), sp.sqrt(2 * sp.pi * v), -(y - centre) / spread
        linear = say("The logarithm of the joint is quadratic in {}, since its derivative is linear:", y)
        completed = say("Complete the square about the point {} where that derivative is zero:", m)
        at_centre = self.joint.xreplace({y: m})
        lines = (line(self.joint, "=", at_centre * sp.exp(-square)), line(m, "=", centre), line(v, "=", spread))
        derivative = line(Partial(sp.log(self.joint), y), "=", grad)
        steps = [
            Step(MARGINAL, "slope", linear, (derivative,), evidence=Evidence.PROVED),
            Step(MARGINAL, "square", completed, lines),
        ]
        return steps, say("By the Gaussian integral, the exponential integrates to {}. So", total)

    def _conditional(self) -> Step:
        found = self._found
        chain = [self.conditional, self.joint / self.marginal]
        if found.moments:
            chain.append(self._write.plain(found.moments.density))
        reason = say("Divide the joint by the marginal. For {},", ranges_of(self._write, found.model.data, ()))
        return self._brief(CONDITIONAL, "conditional", reason, _equal(chain))

    def _moments(self) -> list[Step]:
        found, moments, y = self._found, self._found.moments, self.y
        rule = moments.rule if moments else ""
        best = say("Under square loss, the best prediction of {} is its conditional mean.", y)
        if "square" in rule:
            first = say("{} The conditional density is symmetric about the centre of its square, so", best)
            second: Prose = ("Its spread is the inverse of the curvature of that square:",)
            return self._pair(first, [], second, [])
        definition = [self.over(y * self.conditional, found.target)]
        if rule == "series":
            first = say("{} Add up the relation between neighbouring terms, and solve for the mean:", best)
            return self._pair(first, definition, ("The same relation, weighted by the count, gives the variance:",), [])
        squared = Expected(self._given(y**2)) - self.mean**2
        if not (moments and found.variance):
            about = self.over((y - self.mean) ** 2 * self.conditional, found.target)
            return self._pair(best, definition, ("The error that remains is the conditional variance.",), [about])
        if rule not in ("sum", "antiderivative"):
            best = say("{} It is an integral of the same kind:", best)
        moment = line(Expected(self._given(y**2)), "=", self._write.plain(moments.facts["second"]))
        return self._pair(best, definition, say("In the same way {}, so", moment), [squared])

    def _pair(self, first: Prose, to_mean: list[sp.Expr], second: Prose, to_variance: list[sp.Expr]) -> list[Step]:
        found = self._found
        mean = self._result(MEAN, "conditional_mean", first, [self.mean, *to_mean], found.mean, "there is no mean")
        chain = [self.variance, *to_variance]
        variance = self._result(MEAN, "conditional_variance", second, chain, found.variance, "it is infinite")
        return [*mean, *(replace(step, boxed=False) for step in variance)]

    def _risk(self) -> list[Step]:
        found, y, plain = self._found, self.y, self._write.plain
        error = sp.Trace(AsMatrix(self.variance, y.rows, y.rows)) if y.is_Matrix else self.variance
        if y.is_Matrix:
            reason = say(
                "The mean square error, summed over the entries of {}, is the mean trace of that covariance.",
                y,
            )
        else:
            reason = say("The mean square error of this prediction is the mean of the conditional variance.")
        working = [Expected(error)]
        if found.variance and not holds(found.error, [variable.symbol for variable in found.rest]):
            reason += say(" That does not depend on {}, so", listing(self.rest))
        else:
            body = error * self.marginal
            if self.integrand is not None:
                body = plain(self.integrand)
            for variable in reversed(found.rest):
                body = self.over(body, variable)
            working.append(body)
        return self._result(RISK, "risk", reason, [self.risk, *working], found.risk, "the risk is infinite")

    def _result(
        self, section: str, rule: str, reason: Prose, chain: list[sp.Expr], result: ClosedForm | None, otherwise: str
    ) -> list[Step]:
        if result is None:
            if self._found.moments and (len(self._found.model.given) == 1 or rule != "risk"):
                reason = say("{} {}", reason, _NO_FORM)
            return [Step(section, rule, reason, (_equal(chain),), boxed=True, detail=Detail.BRIEF)]
        value = self._found.written(self._write, result.value)
        steps = [self._brief(section, rule, reason, _equal([*chain, value]), boxed=True)]
        if margins := [self._inequality(margin.value) for margin in result.margins]:
            words = say("This needs {}. Otherwise {}.", listing(margins), otherwise)
            steps.append(Step(section, "convergence", words, conditions=tuple(margins), detail=Detail.BRIEF))
        return steps

    def _inequality(self, margin: sp.Expr) -> Line:
        number, rest = margin.as_coeff_Add()
        return line(self._write.plain(rest), ">", -number)

    def _brief(self, section: str, rule: str, reason: Prose, *lines: Line, boxed: bool = False) -> Step:
        return Step(section, rule, reason, lines, boxed=boxed, detail=Detail.BRIEF)


def _equal(terms: list[sp.Expr]) -> Line:
    return Line(tuple(terms), ("=",) * (len(terms) - 1))
