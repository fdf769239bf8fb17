"""The sheet of a Bayesian derivation, from the prior to the predictive density."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.expansions import split_terms
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import substituted
from symgen.algebra.integrand import Integrand, Margin, Result
from symgen.algebra.logs import gather_logs
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import holds, size
from symgen.derive.bayes_results import Results
from symgen.derive.gradient import gradient_steps, lagrangian_steps
from symgen.derive.statement import ranges_of
from symgen.model.model import model_of
from symgen.model.steps import Detail, Evidence, Line, Prose, Step, line, listing, say
from symgen.model.writer import Writer
from symgen.model.written import IntegralOver, Words
from symgen.runtime.bayes import about_posterior
from symgen.runtime.cubature import MOST_INTEGRATED
from symgen.solve.existence import inequality
from symgen.solve.problem import score_of

PRIOR, POSTERIOR, MAP = "The prior", "The posterior", "The MAP estimate"
MEAN, EVIDENCE, PREDICTIVE = "The posterior mean", "The evidence", "The predictive distribution"
MAX_SPELT_OUT = 45
"""The size of the largest estimate that is also shown in the data and the hyperparameters."""


class BayesSteps:
    def __init__(self, results: Results, found: bool, imagined: Mapping[str, sp.Expr]) -> None:
        """`found` says whether the prior was found, and `imagined` is then that of the conjugate prior."""
        self._results, self._found, self._imagined = results, found, imagined
        self._write, self._inference, self._joint = results.write, results.inference, results.inference.joint
        self._parameters = self._joint.model.parameters

    def steps(self) -> list[Step]:
        estimate = self._mode() if self._inference.modes else self._by_solver()
        return [*self._prior(), *self._posterior(), *estimate, *self._mean(), *self._evidence(), *self._predictive()]

    def _prior(self) -> list[Step]:
        write, joint, update = self._write, self._joint, self._inference.update
        stages = update.priors if update and self._found else ()
        if stages:
            forms = [self._form(stage, stages[k + 1 :]) for k, stage in enumerate(stages)]
            reason = say(
                "The likelihood is, {}. A prior of the same form keeps that form when the two are multiplied. With "
                "the constant that each integral gives, the conjugate prior is",
                listing(forms),
            )
            lines = self._factors(stages, posterior=False)
        else:
            reason, lines = self._imagining() if self._imagined else ("We take the prior",), (self._as_declared(),)
        covered = tuple(variable for variable in joint.model.params if variable not in joint.flat)
        where = say("for {}.", ranges_of(write, covered, ()))
        if joint.hyperparameters:
            plural = "s are" if joint.hyperparameters[1:] or joint.hyperparameters[0].indices else " is"
            where += say(f" The hyperparameter{plural} {{}}.", ranges_of(write, joint.hyperparameters, ()))
        if joint.flat:
            where += say(" It is flat in {}.", listing([write.whole(variable.symbol) for variable in joint.flat]))
        evidence = Evidence.CHECKED if joint.proper else Evidence.STATED
        return [
            Step(PRIOR, "prior", reason, lines, evidence=evidence, detail=Detail.BRIEF),
            Step(PRIOR, "hyperparameters", where, detail=Detail.BRIEF),
        ]

    def _form(self, stage: Integrand, later: Sequence[Integrand]) -> Prose:
        write = self._write
        name = write.whole(stage.variable) if stage.inner == stage.variable else write.plain(stage.inner)
        fixed = say(" for fixed {}", listing([write.whole(other.variable) for other in later])) if later else ()
        return say(f"in {{}}{{}}, the integrand of the {stage.NAME} integral", name, fixed)

    def _imagining(self) -> Prose:
        write = self._write
        own = {variable.name: write.plain(variable.symbol) for variable in self._joint.hyperparameters}
        count, *others = self._imagined
        weight = next(variable.symbol for variable in self._joint.hyperparameters if variable.name == count)
        has_jacobian = holds(substituted(self._joint.log_prior, {weight: sp.S.Zero}), self._parameters)
        pairs = [say("{} for {}", own[name], write.mean(self._imagined[name], bars=True)) for name in others]
        return say(
            "The likelihood of an imagined sample keeps its form when it is multiplied by that of the real one. With "
            "{} imagined rows{}{}, it gives the conjugate prior",
            own[count],
            say(", and {}", listing(pairs)) if pairs else (),
            ", and read as a density of the natural parameters" * has_jacobian,
        )

    def _as_declared(self) -> Line:
        joint, own = self._joint, model_of(self._joint.prior)
        covered = [variable.symbol for variable in joint.model.params if variable not in joint.flat]
        density = (
            self._write.plain(exponentiated(joint.log_prior)) if own.density is None else Writer(own).plain(own.density)
        )
        cut = not (joint.proper or joint.flat and joint.prior.normalised)
        return line(self._results.density(covered), "proportional" if cut else "=", density)

    def _factors(self, stages: Sequence[Integrand], posterior: bool) -> tuple[Line, ...]:
        """The density of each parameter given the later ones on which it depends."""
        calls, lines = [], []
        for k, stage in enumerate(stages):
            given = [other.variable for other in stages[k + 1 :] if holds(stage.log_density, [other.variable])]
            calls.append(self._results.density([stage.variable], given, posterior))
            lines.append(line(calls[-1], "=", self._write.plain(exponentiated(stage.log_density))))
        whole = line(self._results.density(self._parameters, (), posterior), "=", sp.Mul(*calls, evaluate=False))
        return (whole, *lines) if stages[1:] else tuple(lines)

    def _posterior(self) -> list[Step]:
        write, inference, results = self._write, self._inference, self._results
        posterior, product = results.density(self._parameters, (), True), results.likelihood_times_prior
        bayes = line(posterior, "proportional", product)
        if not inference.update:
            words = "By Bayes' rule the posterior is the likelihood times the prior, up to a constant. symgen finds no "
            return [Step(POSTERIOR, "bayes", (words + "integral identity that fits this product.",), (bayes,))]
        kernel = sp.Add(*(stage.log_density for stage in inference.stages)) or results.later(self._joint.log_prior)
        moving = sp.Add(
            *(t for t in sp.Add.make_args(gather_logs(_opened(kernel, self._parameters))) if holds(t, self._parameters))
        )
        squared = any(stage.NAME == "Gaussian" for stage in inference.stages)
        opening = "By Bayes' rule the posterior is the likelihood times the prior, up to a constant. Collect like terms"
        collected = line(None, "proportional", write.plain(exponentiated(moving)))
        update = tuple(
            line(write.plain(name), "=", write.mean(value, bars=_has_plain_means(value)))
            for name, value in inference.definitions.items()
        )
        words = (
            "This is the prior again, with the hyperparameters" if inference.update.replaces else "Its constants are"
        )
        steps = [
            Step(POSTERIOR, "bayes", (opening + ", and complete the square" * squared + ":",), (bayes, collected)),
            Step(POSTERIOR, "update", (words,), update, evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF),
        ]
        if inference.stages:
            reason = (
                "Its constant comes from "
                + ("these integrals, in turn:" if inference.stages[1:] else "this integral:"),
            )
            integrals = tuple(map(self._identity, inference.stages))
            proper = () if self._joint.proper else self._needs(m for s in inference.stages for m in s.margins)
            steps += [
                Step(POSTERIOR, "normaliser", reason, integrals, evidence=Evidence.CHECKED),
                Step(POSTERIOR, "posterior", ("So the posterior is",), self._factors(inference.stages, True)),
                *self._provided(POSTERIOR, "The integral is finite only if {}.", proper),
            ]
        return steps

    def _identity(self, stage: Integrand) -> Line:
        write, space = self._write, stage.space
        body, name = write.plain(exponentiated(stage.log_kernel)), write.whole(stage.variable)
        if stage.variable.is_Symbol:
            integral = sp.Integral(body, (name, write.plain(space.low), write.plain(space.high)))
        else:
            integral = IntegralOver(body, name)
        note = say(f"{stage.NAME} integral")
        note += say(" in {}", write.plain(stage.inner)) if stage.inner != stage.variable else ()
        return line(integral, "=", write.plain(exponentiated(stage.log_normaliser)), note=note)

    def _mode(self) -> list[Step]:
        write, inference = self._write.of_posterior(), self._inference
        assert inference.modes
        kernel = sp.Add(*(stage.log_density for stage in inference.stages))
        moving = sp.Add(
            *(t for t in sp.Add.make_args(gather_logs(_opened(kernel, self._parameters))) if holds(t, self._parameters))
        )
        objective = line(write.call(write.ell, self._parameters), "=", write.plain(moving) + Words("const"))
        steps = [
            Step(MAP, "log-posterior", ("The MAP estimate maximises the logarithm of the posterior,",), (objective,))
        ]
        for stage in inference.stages:
            steps.append(self._stationary(stage, moving))
        results = self._closed_forms(inference.modes, [write.hat(parameter) for parameter in inference.modes])
        needs = self._needs(margin for mode in inference.modes.values() for margin in mode.margins)
        words = "Otherwise the density is unbounded or flat, and has no single highest point."
        return [
            *steps,
            Step(MAP, "result", ("So",), results, evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF),
            *self._provided(MAP, f"This needs {{}}. {words}", needs),
        ]

    def _stationary(self, stage: Integrand, objective: sp.Expr) -> Step:
        write, variable = self._write.of_posterior(), stage.variable
        name, score = write.plain(variable), score_of(objective, variable, self._parameters)
        slope = [write.partial(write.ell, variable), "=", write.plain(score)]
        if stage.NAME == "power":
            reason = say(
                "It only {} as {} grows, so the best {} is the end of its range:",
                "falls" if stage.space.high.is_infinite else "rises",
                name,
                name,
            )
            return Step(MAP, "edge", reason, (line(*slope),), evidence=Evidence.CHECKED)
        if stage.space.simplex:
            constraint = next(c for c in write.multipliers if variable in c.variables)
            multiplier = write.total(write.multipliers[constraint])
            reason = say(
                "The {} sum to one. With the multiplier {}, which that sum then settles, the maximum has",
                name,
                multiplier,
            )
            return Step(MAP, "lagrange", reason, (line(*slope, "=", multiplier),), evidence=Evidence.CHECKED)
        reason = say("It has one peak in {}, where the derivative is zero:", name)
        return Step(MAP, "root", reason, (line(*slope, "=", write.zero(score)),), evidence=Evidence.CHECKED)

    def _by_solver(self) -> list[Step]:
        write, maximum = self._write.of_posterior(), self._inference.maximum
        assert maximum
        objective, results = maximum.recipe.objective, self._results
        ell = self._write.call(self._write.ell, self._parameters)
        lines = (
            line(write.call(write.ell, self._parameters), "=", ell + sp.log(results.density(self._parameters))),
            line(None, "=", write.total(objective) + Words("const")),
        )
        steps = [
            Step(MAP, "log-posterior", ("The MAP estimate maximises the log-posterior,",), lines, detail=Detail.BRIEF),
            *gradient_steps(write, objective, results.scores),
            *lagrangian_steps(write, objective),
            *maximum.steps,
        ]
        return [replace(step, section=MAP, reason=_reworded(step.reason)) for step in steps]

    def _mean(self) -> list[Step]:
        means = self._inference.means
        if not means:
            return []
        lines = self._closed_forms(means, [self._results.expected(parameter) for parameter in means])
        reason = (
            "Each mean is a ratio of integrals of the same kind:"
            if len(means) > 1
            else "The mean is a ratio of two integrals of the same kind:",
        )
        if all(stage.NAME in ("Gaussian", "circular") for stage in self._inference.stages):
            reason = ("The posterior is symmetric about its centre, so",)
        needs = self._needs(margin for mean in means.values() for margin in mean.margins)
        return [
            Step(MEAN, "mean", reason, lines, evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF),
            *self._provided(MEAN, "The tails are light enough for this only if {}.", needs),
        ]

    def _evidence(self) -> list[Step]:
        inference, results = self._inference, self._results
        definition = line(results.evidence, "=", self._integral(results.likelihood_times_prior))
        if inference.log_evidence is None:
            return [Step(EVIDENCE, "open", self._numerically(), (definition,))]
        reason = (
            "The evidence is the density of the sample, with the parameters integrated out. The same integral gives it:"
        )
        value = line(sp.log(results.evidence), "=", self._write.mean(inference.log_evidence, bars=True))
        assert inference.log_prior_mass
        needs = self._needs(inference.log_prior_mass.margins)
        return [
            Step(EVIDENCE, "definition", (reason,), (definition,)),
            Step(EVIDENCE, "evidence", ("So",), (value,), evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF),
            *self._provided(EVIDENCE, "The prior has been scaled to integrate to one, which needs {}.", needs),
        ]

    def _numerically(self) -> Prose:
        params, joint = self._joint.model.params, self._joint
        words = "The evidence is the density of the sample, with the parameters integrated out."
        if not joint.proper:
            words += " It exists only if the prior can be scaled to integrate to one."
        what = "it" if self._inference.stages else "it, the posterior mean and the predictive density"
        if joint.model.constraints or len(params) > MOST_INTEGRATED or any(v.space.definite for v in params):
            return (f"{words} symgen finds no closed form for {what}.",)
        few = f" where there are at most {MOST_INTEGRATED} numbers to integrate over" * any(v.shape for v in params)
        return (f"{words} symgen finds no closed form, and the estimator computes {what} by quadrature{few}.",)

    def _predictive(self) -> list[Step]:
        results, value = self._results, self._inference.log_predictive
        if value is None:
            return []
        posterior = results.density(self._parameters, (), True)
        definition = line(
            results.predictive, "=", self._integral(sp.Mul(results.new_density, posterior, evaluate=False))
        )
        closed = line(results.predictive, "=", results.for_new_row(exponentiated(value)))
        reason = ("The density of a new observation is the model's, averaged over the posterior:",)
        again = ("This is an integral of the same kind again:",)
        return [
            Step(PREDICTIVE, "definition", reason, (definition,)),
            Step(
                PREDICTIVE, "predictive", again, (closed,), evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF
            ),
        ]

    def _integral(self, body: sp.Expr) -> sp.Expr:
        for parameter in self._parameters:
            body = IntegralOver(body, self._write.whole(parameter))
        return body

    def _closed_forms(self, results: Mapping[sp.Expr, Result], names: Sequence[sp.Basic]) -> tuple[Line, ...]:
        lines = []
        for name, (value, _) in zip(names, results.values(), strict=True):
            whole = self._inference.spelt_out(value)
            more = ("=", self._write.mean(whole, bars=_has_plain_means(whole))) if size(whole) <= MAX_SPELT_OUT else ()
            lines.append(line(name, "=", self._write.plain(value), *more))
        return tuple(lines)

    def _needs(self, margins: Iterable[Margin]) -> tuple[Line, ...]:
        write, lines = self._write, []
        for value, strict in margins:
            value = sp.Mul(*(factor for factor in sp.Mul.make_args(value) if not holds(factor, self._parameters)))
            if is_matrix(value):
                lines.append(line(sp.Determinant(write.mean(value)), ">", 0))
            elif not value.is_number:
                lines.append(inequality(write, value, strict))
        return tuple(dict.fromkeys(lines))

    def _provided(self, section: str, words: str, needs: tuple[Line, ...]) -> list[Step]:
        return [Step(section, "condition", say(words, listing(needs)), conditions=needs)] if needs else []


def _opened(kernel: sp.Expr, parameters: Sequence[sp.Expr]) -> sp.Expr:
    for parameter in parameters:
        terms, rest = split_terms(kernel, parameter)
        kernel = sp.Add(*terms, rest)
    return kernel


def _has_plain_means(value: sp.Expr) -> bool:
    """Whether a bar reads better than a sum: it does where the mean also stands inside a square."""
    return any(power.base.is_Add and power.exp == 2 for power in value.atoms(sp.Pow)) or value.has(Mat)


def _reworded(prose: Prose) -> Prose:
    return tuple(about_posterior(part) if isinstance(part, str) else part for part in prose)
