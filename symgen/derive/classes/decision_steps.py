"""The steps of a classifier's sheet."""

import sympy as sp

from symgen.algebra.expansion import paired
from symgen.algebra.indexed import Across
from symgen.algebra.tails import Phi
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.derive.classes.notation import ClassNotation
from symgen.record.steps import Detail, Evidence, Prose, Step, line, listing, say
from symgen.record.written import (
    ArgMax,
    ArgMin,
    Call,
    Expected,
    Given,
    Indicator,
    InOrder,
    MaxOver,
    Named,
    Probability,
    WholeNumbers,
    Words,
)

RULE = "The MAP rule"
BOUNDARY = "The boundary between two classes"
ESTIMATES = "The plug-in estimates"
ERROR = "The probability of error"


class DecisionSteps:
    def __init__(self, notation: ClassNotation, boundary: Boundary) -> None:
        self.notation, self.boundary, self.classes, self.write = notation, boundary, notation.classes, notation.write
        fresh = self.write.names.fresh
        self.omega, self.g = sp.IndexedBase(fresh("omega", "C")), sp.IndexedBase(fresh("g", "delta", "h"))
        self.label = sp.IndexedBase(fresh("y", "c", "z"))
        self.x = sp.Tuple(*(self.write.whole(variable.symbol) for variable in self.classes.model.columns))
        self.estimates = notation.own_results(self.belongs) + notation.shared_results(lambda row: self.label[row])

    def belongs(self, row: sp.Expr) -> sp.Expr:
        return Indicator(sp.Eq(self.label[row], self.notation.k, evaluate=False))

    def score(self, label: sp.Expr | int | None = None) -> sp.Expr:
        """g_k(x), or g(x)."""
        return Call(self.g.label if label is None else self.g[label], self.x, sp.Tuple())

    def posterior(self, label: sp.Expr | int) -> sp.Expr:
        return Probability(Given(self.omega[label], *self.x))

    def steps(self) -> list[Step]:
        notation, k = self.notation, self.notation.k
        kind = "probability mass function" if all(v.space.discrete for v in self.classes.model.data) else "density"
        opening = say(
            "An observation belongs to one of the classes {}, {}, with the probabilities {}. Given its class, {}it has "
            "the {}",
            self.omega[k],
            line(k, "in", WholeNumbers(1, notation.count)),
            line(notation.pi[k], "=", Probability(self.omega[k])),
            "its entries are independent, and " if isinstance(self.classes.model.density, Across) else "",
            kind if self.classes.family.normalised else "likelihood term",
        )
        return [
            *notation.model_steps(opening, "class"),
            *self._rule(),
            *self._boundary(),
            *self._estimates(),
            *self._error(),
        ]

    def _rule(self) -> list[Step]:
        notation, k, other, pi = self.notation, self.notation.k, self.notation.other, self.notation.pi
        expansion, write = self.classes.expansion, self.write
        joint = pi[k] * notation.density()
        bayes = line(self.posterior(k), "=", joint / sp.Sum(pi[other] * notation.density(other), notation.each_other))
        terms = [paired(coefficient, statistic) for statistic, coefficient in reversed(expansion.coefficients.items())]
        parts = (notation.of_class(write.plain(term)) for term in (*terms, expansion.tangled, expansion.constant))
        score = InOrder(*parts, sp.log(pi[k]))
        within = ", for the classes whose support holds the data" if self.classes.supports_differ else ""
        softmax = line(
            self.posterior(k), "=", sp.exp(self.score(k)) / sp.Sum(sp.exp(self.score(other)), notation.each_other)
        )
        cost = sp.IndexedBase(write.names.fresh("Lambda", "C", "M"))
        least = ArgMin(sp.Sum(cost[k, other] * self.posterior(k), notation.each), other)
        return [
            Step(
                RULE,
                "bayes",
                ("By Bayes' theorem, the posterior probability of a class is",),
                (bayes,),
                evidence=Evidence.PROVED,
            ),
            Step(
                RULE,
                "scores",
                say(
                    "The rule that errs least often picks the most probable class. The denominator is the same for "
                    "all, so compare the logarithms of the numerators, without the terms that every class has{}:",
                    within,
                ),
                (line(self.score(k), "=", score),),
                detail=Detail.BRIEF,
            ),
            Step(
                RULE,
                "softmax",
                say("Choose {}. The posterior is the softmax of these scores:", ArgMax(self.score(k), k)),
                (softmax,),
                detail=Detail.BRIEF,
            ),
            Step(
                RULE,
                "loss",
                say(
                    "If instead it costs {} to choose {} when the truth is {}, choose {}.",
                    cost[k, other],
                    self.omega[other],
                    self.omega[k],
                    least,
                ),
            ),
        ]

    def _boundary(self) -> list[Step]:
        boundary, write = self.boundary, self.write
        priors = {
            pi: Named(Probability(self.omega[label]), pi)
            for label, pi in zip(LABELS, boundary.proportions, strict=True)
        }
        supports = boundary.log_inside(1) - boundary.log_inside(2)
        terms = [write.plain(boundary.term(weight.name, weight.statistic)) for weight in reversed(boundary.weights)]
        lines = [line(self.score(), "=", InOrder(*terms, write.plain(boundary.tangled), boundary.bias_name, supports))]
        lines += [
            line(write.plain(weight.name), "=", write.plain(weight.value)) for weight in reversed(boundary.weights)
        ]
        bias = InOrder(write.plain(boundary.bias - boundary.log_odds), boundary.log_odds.xreplace(priors))
        lines.append(line(boundary.bias_name, "=", bias))
        members = [
            say(
                "{} for the parameters of {}",
                listing([write.whole(boundary.of_member(p, label)) for p in self.classes.own_parameters]),
                self.omega[label],
            )
            for label in LABELS
        ]
        opening = say(
            "With two classes, write {}, and {}. The rule chooses {} where the difference of the two scores is at "
            "least zero, and {} elsewhere. That difference is",
            *members,
            self.omega[1],
            self.omega[2],
        )
        logistic = line(self.posterior(1), "=", 1 / (1 + sp.exp(-self.score())))
        return [
            Step(
                BOUNDARY,
                "discriminant",
                opening,
                tuple(lines),
                boxed=True,
                detail=Detail.BRIEF,
            ),
            Step(BOUNDARY, "kind", self._kind(), evidence=Evidence.PROVED, detail=Detail.BRIEF),
            Step(
                BOUNDARY,
                "logistic",
                ("The difference is the log-odds, so the posterior is its logistic function:",),
                (logistic,),
            ),
            *self._open_ends(),
        ]

    def _kind(self) -> Prose:
        boundary, classes, data = self.boundary, self.classes, listing(list(self.x[: len(self.classes.model.data)]))
        statistics = listing([self.write.plain(weight.statistic) for weight in boundary.weights])
        if classes.supports_differ:
            return say(
                "The supports differ by class, so the boundary is not linear in {}: where only one class allows the "
                "data, {} is infinite, and that class is certain.",
                data,
                self.score(),
            )
        if classes.kind == "linear":
            counted = " the indicators of" if any(v.space.categorical for v in classes.model.data) else ""
            return say("So the boundary {} is linear in{} {}.", line(self.score(), "=", 0), counted, data)
        shape = "quadratic" if classes.kind == "quadratic" else "not linear"
        features = (
            say(", and linear in the statistics {}", statistics) if boundary.weights and boundary.tangled == 0 else ()
        )
        return say("So the boundary {} is {} in {}{}.", line(self.score(), "=", 0), shape, data, features)

    def _open_ends(self) -> list[Step]:
        """Weights are infinite at a closed end, such as a probability of zero."""
        ended = [
            v
            for v in self.classes.own_variables
            if not (v.space.low_open and v.space.high_open or v.space.circular or v.space.discrete)
        ]
        if not ended or self.classes.supports_differ:
            return []
        reason = say(
            "This form needs {} strictly inside the range. At an end, a class may give some data probability zero, "
            "and is then ruled out for them.",
            listing([self.notation.of_class(self.write.plain(v.symbol)) for v in ended]),
        )
        return [Step(BOUNDARY, "ends", reason)]

    def _estimates(self) -> list[Step]:
        notation, write, classes = self.notation, self.write, self.classes
        count = line(notation.size, "=", sp.Sum(self.belongs(write.i), write.rows))
        principle = "maximum-likelihood" if not classes.with_prior else "MAP"
        reason = say(
            "In practice the parameters are estimated from {} labelled rows, where {} says that row {} is from {}. "
            "The log-likelihood is a sum over the classes, so each class has the family's {} estimate from its own "
            "{} rows{}:",
            write.n,
            line(self.label[write.i], "=", notation.k),
            write.i,
            self.omega[notation.k],
            principle,
            notation.size,
            ", and what they share is estimated from all the rows" if classes.shared else "",
        )
        share = line(notation.pi_hat[notation.k], "=", notation.size / write.n)
        steps = [
            Step(
                ESTIMATES,
                "plug-in",
                reason,
                (count, share, *self.estimates),
                boxed=True,
                detail=Detail.BRIEF,
            )
        ]
        return steps + how_solved(notation, ESTIMATES, "class")

    def _error(self) -> list[Step]:
        if not self.classes.family.normalised:
            return []
        k, write, error = self.notation.k, self.write, Probability(Words("error"))
        general = line(error, "=", 1 - Expected(MaxOver(self.posterior(k), k)))
        words = say(
            "At each {} the rule is right with the greatest posterior probability. So its error, which no rule can "
            "beat when the densities are true, is",
            listing(list(self.x)),
        )
        steps = [Step(ERROR, "bayes error", words, (general,), evidence=Evidence.PROVED)]
        if (distance := self.boundary.distance) is None:
            return [
                *steps,
                Step(
                    ERROR,
                    "numerical",
                    (
                        "For fitted densities it is found by summing or integrating in one or two dimensions, and by "
                        "simulation beyond.",
                    ),
                ),
            ]
        delta, odds = sp.Symbol(write.names.fresh("Delta", "D")), sp.Symbol(write.names.fresh("t", "s", "tau"))
        first, second = self.boundary.proportions
        reason = say(
            "With two classes, each log-density is a quadratic with the same curvature, so the linear {} is normal "
            "in each class. Its variance is {}, and its mean is {} in {} and {} in {}. The error is its chance of "
            "having the wrong sign:",
            self.score(),
            delta**2,
            odds + delta**2 / 2,
            self.omega[1],
            odds - delta**2 / 2,
            self.omega[2],
        )
        lines = (
            line(delta**2, "=", write.plain(distance)),
            line(odds, "=", self.boundary.log_odds),
            line(error, "=", first * Phi(-delta / 2 - odds / delta) + second * Phi(-delta / 2 + odds / delta)),
        )
        closing = say("Here {} is the standard normal distribution function.", sp.Symbol("Phi"))
        return [
            *steps,
            Step(ERROR, "normal error", reason, lines, evidence=Evidence.PROVED, boxed=True),
            Step(ERROR, "phi", closing),
        ]


def how_solved(notation: ClassNotation, section: str, noun: str) -> list[Step]:
    classes, words = notation.classes, []
    if implicit := [stage for stage in (classes.own, classes.pooled) if stage and stage.equations]:
        words.append("An equation with no closed-form solution is solved by a safeguarded Newton iteration.")
    if places := " or ".join(dict.fromkeys(place for stage in implicit for place in stage.exceptions)):
        words.append(f"The maximum may instead lie {places}, where it need not solve the equation.")
    if classes.coupled:
        words.append(
            f"The shared parameters and those of each {noun} depend on each other, so they are updated in turn."
        )
    return [Step(section, "solver", (" ".join(words),))] if words else []
