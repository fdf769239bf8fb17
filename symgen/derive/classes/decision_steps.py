"""The steps of a classifier's sheet."""

from functools import partial

import sympy as sp

from symgen.algebra.expansion import expand, paired
from symgen.algebra.indexed import Across, free_indices, looked_up
from symgen.algebra.matrices import is_matrix
from symgen.algebra.nodes import size
from symgen.algebra.tidy import factored
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.derive.classes.error_steps import error_steps
from symgen.derive.classes.estimation_steps import own_steps, proportion_steps, shared_steps
from symgen.derive.classes.mirror import midpoint_steps
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.projection_steps import projection_steps
from symgen.record.steps import Detail, Evidence, Line, Prose, Step, line, listing, result_step, say, working_step
from symgen.record.written import (
    ArgMax,
    ArgMin,
    Bracketed,
    Call,
    Given,
    Indicator,
    InOrder,
    Named,
    Probability,
    WholeNumbers,
)

RULE = "The MAP rule"
BOUNDARY = "The boundary between two classes"
ESTIMATES = "The plug-in estimates"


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
            *projection_steps(self.write, self.boundary),
            *error_steps(notation, self.boundary, self.omega, self.score()),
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
        cost = self.cost
        least = ArgMin(sp.Sum(cost[k, other] * self.posterior(k), notation.each), other)
        return [
            Step(
                RULE,
                "bayes",
                ("By Bayes' theorem, the posterior probability of a class is",),
                (bayes,),
                evidence=Evidence.PROVED,
            ),
            working_step(
                RULE,
                "log-joint",
                "The probability of error is least if we pick the most probable class. The denominator is the same "
                "for all, so compare the logarithms of the numerators:",
                self._log_joint(),
                Detail.BRIEF,
            ),
            Step(
                RULE,
                "scores",
                say(
                    "A term that all classes share cannot change the choice. The other terms make the "
                    "discriminant function{}",
                    within,
                ),
                (line(self.score(k), "=", score),),
                detail=Detail.BRIEF,
            ),
            Step(
                RULE,
                "softmax",
                say("Choose {}. The posterior is the softmax of these functions:", ArgMax(self.score(k), k)),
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

    @property
    def cost(self) -> sp.IndexedBase:
        return sp.IndexedBase(self.write.names.kept("cost", "Lambda", "C", "M"))

    def _unequal_costs(self) -> Step:
        cost = self.cost
        reason = say(
            "If a right choice costs nothing, {} has the smaller expected cost when {}. So unequal costs only move the "
            "threshold: choose {} when {}.",
            self.omega[1],
            line(cost[2, 1] * self.posterior(2), "<=", cost[1, 2] * self.posterior(1)),
            self.omega[1],
            line(self.score(), ">=", sp.log(cost[2, 1] / cost[1, 2])),
        )
        return Step(BOUNDARY, "costs", reason)

    def _log_joint(self) -> list[Line]:
        """The log-density as it stands, and then collected in the functions of the data."""
        notation, model, log_prior = self.notation, self.classes.model, sp.log(self.notation.pi[self.notation.k])
        whole = expand(model.log_density, self.classes.own_parameters, model.signs)
        terms = [paired(coefficient, statistic) for statistic, coefficient in reversed(whole.coefficients.items())]
        forms = [[looked_up(model.log_density)], [*terms, whole.tangled, whole.constant]]
        first, second = ([notation.of_class(self.write.plain(term)) for term in form] for form in forms)
        name = Named(*(sp.log(notation.pi[notation.k] * f) for f in (notation.density(), notation.written_density())))
        lines = [line(name, "=", InOrder(*first, log_prior))]
        note = "indicators pick out the term" if any(v.space.categorical for v in model.columns) else "multiply out"
        is_new = sp.Add(*first) != sp.Add(*second)
        return lines + ([line(None, "=", InOrder(*second, log_prior), note=note)] if is_new else [])

    def _threshold(self) -> list[Step]:
        """Where the discriminant is linear in one number, the boundary is one value of it."""
        boundary, write = self.boundary, self.write
        if len(boundary.weights) != 1 or boundary.tangled != 0 or self.classes.supports_differ:
            return []
        (weight,) = boundary.weights
        if is_matrix(weight.statistic) or free_indices(weight.statistic):
            return []
        rest = boundary.log_odds - boundary.bias
        scale = factored(-1 / weight.value)
        value = write.plain(scale) * Bracketed(InOrder(write.plain(-rest), boundary.log_odds))
        if size(even := factored(rest / weight.value)) <= size(rest):
            value = InOrder(write.plain(even), write.plain(scale * boundary.log_odds))
        statistic, name = write.plain(weight.statistic), write.plain(weight.name)
        cut = Named(sp.Symbol(write.names.kept("threshold", "c", "h", "t")), -write.plain(boundary.bias / weight.value))
        reason = say(
            "If {}, choose {} when {}, and if {}, when {}. The threshold is",
            line(name, ">", 0),
            self.omega[1],
            line(statistic, ">=", cut),
            line(name, "<", 0),
            line(statistic, "<=", cut),
        )
        return [
            working_step(BOUNDARY, "threshold", reason, [line(cut, "=", -boundary.bias_name / name, "=", value)]),
            Step(BOUNDARY, "equal priors", ("Its last term vanishes when the classes are equally probable.",)),
        ]

    def _boundary(self) -> list[Step]:
        boundary, write = self.boundary, self.write
        supports = boundary.log_inside(1) - boundary.log_inside(2)
        terms = [write.plain(boundary.term(weight.name, weight.statistic)) for weight in reversed(boundary.weights)]
        lines = [line(self.score(), "=", InOrder(*terms, write.plain(boundary.tangled), boundary.bias_name, supports))]
        lines += [
            line(write.plain(weight.name), "=", write.plain(weight.value)) for weight in reversed(boundary.weights)
        ]
        bias = InOrder(write.plain(boundary.bias - boundary.log_odds), boundary.log_odds)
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
            "With two classes, write {}, and {}. Choose {} where {} is at least zero, and {} elsewhere. Subtracting "
            "term by term,",
            *members,
            self.omega[1],
            line(self.score(), "=", self.score(1) - self.score(2)),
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
            *(self._threshold() or midpoint_steps(boundary, BOUNDARY, self.score())),
            Step(
                BOUNDARY,
                "logistic",
                ("The difference is the log-odds, so the posterior is its logistic function:",),
                (logistic,),
            ),
            self._unequal_costs(),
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
            given = [self.write.whole(variable.symbol) for variable in classes.model.given]
            fixed = say(", for fixed {}", listing(given)) if given else ()
            return say("So the boundary {} is linear in{} {}{}.", line(self.score(), "=", 0), counted, data, fixed)
        features = say(", and linear in {}", statistics) if boundary.weights and boundary.tangled == 0 else ()
        if classes.kind == "quadratic":
            return say("So the boundary {} is quadratic in {}.", line(self.score(), "=", 0), data)
        return say(
            "The boundary is where {}. This function is not linear in {}{}.",
            line(self.score(), "=", 0),
            data,
            features and say(", but is linear in {}", statistics),
        )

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
            "The discriminant above is written for {} strictly inside the range. At an end of the range, a class "
            "may give an "
            "observation probability zero, and then cannot be chosen for that observation.",
            listing([self.notation.of_class(self.write.plain(v.symbol)) for v in ended]),
        )
        return [Step(BOUNDARY, "ends", reason)]

    def _estimates(self) -> list[Step]:
        notation, write, classes = self.notation, self.write, self.classes
        k, label = notation.k, lambda row: self.label[row]
        count = line(notation.size, "=", sp.Sum(self.belongs(write.i), write.rows))
        reason = say(
            "In practice the parameters are estimated from {} independent labelled observations, where {} says "
            "that observation "
            "{} is from {}. With {} observations in that class, the log-likelihood is",
            write.n,
            line(self.label[write.i], "=", k),
            write.i,
            self.omega[k],
            count,
        )
        densities = sp.Sum(self.belongs(write.i) * sp.log(notation.density(row=True)), write.rows, notation.each)
        total = InOrder(sp.Sum(notation.size * sp.log(notation.pi[k]), notation.each), densities)
        multiplier = sp.Symbol(write.names.fresh("nu", "eta", "xi"))
        working = [
            Step(ESTIMATES, "log-likelihood", reason, (line(write.ell, "=", total),), detail=Detail.BRIEF),
            *proportion_steps(notation, ESTIMATES, write.ell, notation.size, multiplier),
            *own_steps(notation, ESTIMATES, write.ell, self.belongs, proved=True),
            *shared_steps(notation, ESTIMATES, write.ell, "class", partial(notation.pooled, label, None)),
        ]
        share = line(notation.pi_hat[notation.k], "=", notation.size / write.n)
        closing = f"So the {'' if classes.with_prior else 'maximum-likelihood '}estimates are"
        result = result_step(ESTIMATES, "plug-in", closing, (count, share, *self.estimates))
        return [*working, result, *self._existence(), *how_solved(notation, ESTIMATES, "class")]

    def _existence(self) -> list[Step]:
        classes = self.classes
        if not any(
            stage.conditions for stage in (classes.own, classes.pooled) if stage and stage not in classes.with_prior
        ):
            return [] if classes.with_prior else [Step(ESTIMATES, "existence", ("No class may be empty.",))]
        words = say(
            "These are the maximum only where they are defined and lie in the parameter space, so each class "
            "needs enough observations. No denominator may be zero."
        )
        for variable in (variable for variable in classes.model.params if variable.space.definite):
            words += say(
                " The estimate of {}{} must be positive definite, so the vectors in its sum must span all {} "
                "dimensions.",
                "" if variable.name in classes.shared else "each ",
                self.notation.of_class(self.write.whole(variable.symbol)),
                self.write.plain(variable.shape[0]),
            )
        return [Step(ESTIMATES, "existence", words)]


def how_solved(notation: ClassNotation, section: str, noun: str) -> list[Step]:
    classes, words = notation.classes, []
    if implicit := [stage for stage in (classes.own, classes.pooled) if stage and stage.equations]:
        words.append("An equation that gives no formula for its unknown is solved numerically.")
    if places := " or ".join(dict.fromkeys(place for stage in implicit for place in stage.exceptions)):
        words.append(f"The maximum may instead lie {places}, where it need not solve the equation.")
    if any(stage.conditions for stage in classes.with_prior):
        words.append(
            "The proportions have no prior. The other estimates solve the posterior's stationarity conditions, so they "
            "need a peak inside the parameter space. With few observations in a class and a weak prior, there may "
            "be none."
        )
    if classes.coupled:
        words.append(
            f"The shared parameters and those of each {noun} depend on each other, so they are updated in turn. "
            "In each formula the others stand at their latest values, and each turn raises the objective."
        )
    return [Step(section, "solver", (" ".join(words),))] if words else []
