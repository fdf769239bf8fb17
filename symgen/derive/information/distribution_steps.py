"""The exact distribution of an estimate, worked out: a chi-square pivot, or an extreme observation."""

from collections.abc import Callable

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.euler import W, gamma_ratio
from symgen.algebra.nodes import Least, size
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import shortest
from symgen.derive.information.forms import Forms
from symgen.record.steps import Detail, Line, Step, equal, line, listing, say, working_step
from symgen.record.written import Call, Expected, InOrder, Named, Probability
from symgen.solve.information.estimator_moments import SamplingMoments
from symgen.solve.information.sampling_distribution import GammaPivot, SamplingDistributions
from symgen.solve.integrate.expectation.distribution import density_of, grad_in


def chi_square(forms: Forms, freedom: sp.Expr, *level: sp.Expr) -> sp.Expr:
    """The distribution, or with a level the point that cuts off that upper tail."""
    return sp.IndexedBase(forms.write.names.kept("chi", "chi^2"))[forms.mean(sp.factor(freedom)), *level]


class ChiSquare:
    """The pivot V, which a sheet derives where it first needs it. Only for a model that has one."""

    def __init__(self, forms: Forms, distributions: SamplingDistributions) -> None:
        self._forms, self._write, self._distributions, self._is_derived = forms, forms.write, distributions, False

    @property
    def _own(self) -> GammaPivot:
        assert self._distributions.gamma is not None
        return self._distributions.gamma

    @property
    def symbol(self) -> sp.Symbol:
        return sp.Symbol(self._write.names.kept("pivot", "V", "W", "Q"))

    @property
    def multiple(self) -> sp.Expr:
        """V over the ratio of the estimated scale to the true one."""
        return 2 * self._forms.n * self._own.each

    @property
    def pivot(self) -> sp.Expr:
        mean, scale = self._forms.mean, self._own.scale
        return mean(self.multiple) * mean(scale, self._write.model.parameters) / mean(scale)

    @property
    def claim(self) -> Line:
        return line(self.symbol, "=", self.pivot, "distributed", chi_square(self._forms, 2 * self._own.shape))

    def moment(self, power: sp.Expr) -> sp.Expr:
        shape, signs = self._own.shape, self._write.model.signs
        value = 2**power * gamma_ratio(shape + power, shape)
        return Named(
            Expected(self.symbol**power), self._forms.mean(simplified(value, signs) if power.is_Integer else value)
        )

    def steps(self, section: str) -> list[Step]:
        """Empty after the first time."""
        if self._is_derived:
            return []
        self._is_derived = True
        forms, write, own, linear = self._forms, self._write, self._own, self._distributions.linear
        v, others = self._term(), [p for p in write.model.parameters if p != own.variable.symbol]
        total = Named(self.symbol, self.pivot), sp.Sum(write.row(v, others), write.rows), self.pivot
        result = Line((*total, self.claim.terms[-1]), ("=", "=", "distributed"))
        if linear:
            reason = say(
                "At the true parameters {}: it is the squared length of the vector of standardised errors, whose "
                "entries are independent standard normals. That vector's density depends only on its length, so its "
                "coordinates on any orthonormal axes are independent standard normals too. A change in {} moves the "
                "vector within a space of dimension {}; choose the axes so that each lies in that space or is "
                "perpendicular to it. The fit is the change that makes the vector shortest. It cancels the "
                "coordinates in that space, so it depends on those alone, and it leaves the other coordinates as "
                "they were. "
                "So what is left is independent of {} (Cochran's theorem), and",
                line(sp.Sum(write.row(v), write.rows), "distributed", chi_square(forms, self.multiple)),
                listing([write.whole(variable.symbol) for variable in linear]),
                forms.mean(2 * own.lost),
                listing([write.whole(variable.symbol, others) for variable in linear]),
            )
            return [working_step(section, "chi-square", reason, [result], Detail.BRIEF)]
        reason = say("That is the moment generating function of {}. ", chi_square(forms, 2 * own.each))
        if own.lost:
            reason += say(
                "This is an exponential distribution, which has no memory: the other {} values exceed the least by "
                "independent amounts with the same distribution. ",
                write.n - 1,
            )
        reason += ("Independent chi-square variables add their degrees of freedom, so",)
        return [self._generating(section, v), working_step(section, "chi-square", reason, [result], Detail.BRIEF)]

    def _term(self) -> sp.Expr:
        """What one observation adds to V. The score is the scale's log-derivative times half of that, less its mean."""
        own, signs = self._own, self._write.model.signs
        ratio = 2 * own.scale / grad_in(own.scale, own.variable.symbol)
        terms = sp.Add.make_args(self._forms.information.scores[own.variable])
        total = sp.Add(2 * own.each, *(simplified(ratio * term, signs) for term in terms))
        return shortest(total, simplified(total, signs))

    def _generating(self, section: str, v: sp.Expr) -> Step:
        forms, write, own, (variable, *others) = self._forms, self._write, self._own, self._write.model.data
        t, name = (sp.Symbol(write.names.kept(*names)) for names in (("tilt", "t", "u", "c"), ("term", "v", "w", "q")))
        shrunk, terms = 1 - 2 * t, []
        rest = sp.Add(*sp.Add.make_args(write.model.log_density + v / 2))
        rest = shortest(rest, simplified(rest, write.model.signs))
        if not (others or variable.shape or variable.space.discrete) and size(rest) < 40:
            space, body = variable.space.map(write.plain), write.plain(exponentiated(rest))
            tilted = body * sp.exp(-sp.Mul(shrunk, write.plain(v / 2), evaluate=False))
            if isinstance(logarithm := v.as_independent(variable.symbol)[1], sp.log):
                tilted = body * write.plain(logarithm.args[0]) ** (shrunk * write.plain(-v / 2 / logarithm))
            terms = [sp.Integral(tilted, (write.plain(variable.symbol), space.low, space.high))]
        forms.claimed_means[sp.exp(-v / 2)], scale = 2**-own.each, forms.mean(own.scale)
        reason = say(
            "To find the distribution of the estimate, put {}. Multiplying the density by {} gives {} times the "
            "density with {} in place of {}, and that integrates to one. So for {},",
            line(name, "=", write.plain(v)),
            sp.exp(t * name),
            value := shrunk ** -forms.mean(own.each),
            *((shrunk / scale, 1 / scale) if (1 / scale).is_Symbol else (scale / shrunk, scale)),
            line(t, "<", sp.S.Half),
        )
        return Step(section, "generating function", reason, (equal(Expected(sp.exp(t * name)), *terms, value),))


def extreme_steps(
    section: str,
    forms: Forms,
    distributions: SamplingDistributions,
    moments: SamplingMoments,
    results: Callable[..., list[Line]],
) -> list[Step]:
    """`results` writes the mean and the variance, by way of the terms that it is given."""
    write, model, n = forms.write, forms.write.model, forms.n
    assert moments.estimate is not None
    own = distributions.of_extreme(moments.estimate)
    assert own is not None
    x, t = own.statistic.body, sp.Symbol(write.names.kept("tilt", "t", "u", "c"))
    level, f = own.level.xreplace({W: own.form.variable}), density_of(model)
    one = level.xreplace({n: sp.S.One})
    hazard = simplified(sp.powsimp(sp.expand_power_base(f / one, force=True)), model.signs)
    density = n * (level * hazard if isinstance(one, sp.exp) or 2 * size(hazard) < size(f) else one ** (n - 1) * f)

    def at_t(expr: sp.Expr) -> sp.Expr:
        return forms.mean(expr).xreplace({write.plain(x): t})

    is_least, extreme = isinstance(own.statistic, Least), forms.mean(own.statistic)
    beyond = sp.Gt if is_least else sp.Le
    name = Call(sp.Symbol(write.names.kept("extreme density", "h", "q")), sp.Tuple(t), sp.Tuple())
    chances = (Probability(beyond(side, t, evaluate=False)) for side in (extreme, write.plain(x)))
    lines = (line(next(chances), "=", next(chances) ** write.n, "=", at_t(level)), line(name, "=", at_t(density)))
    opening = say(
        "The {} observation is {} {} exactly when all {} are. Independence gives the probability of that, and "
        "differentiating gives the density of {} on the support:",
        *(("smallest", "above") if is_least else ("largest", "at most")),
        t,
        write.n,
        extreme,
    )
    value, space = moments.estimate.xreplace({own.statistic: x}), model.data[0].space.map(write.plain)
    square = simplified(moments.variance + moments.mean**2, model.signs)
    forms.claimed_means |= {value * density / f: moments.mean, value**2 * density / f: square}
    first, second = (sp.Integral(at_t(value**k) * name, (t, space.low, space.high)) for k in (1, 2))
    parts = InOrder(forms.mean(square), -(forms.mean(moments.mean) ** 2))
    mean, *variance = results(moments, [first], [parts])
    squared = (
        [line(Expected(sp.S(mean.terms[0]).args[0] ** 2), "=", second, "=", forms.mean(square))] if variance else []
    )
    return [
        Step(section, "extreme", opening, lines),
        working_step(section, "moments by extreme", "So", [mean, *squared, *variance], Detail.BRIEF),
    ]
