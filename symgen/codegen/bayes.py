"""The source of the kernels for a family with a prior."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import sympy as sp

from symgen.algebra.indexed import free_indices, looked_up
from symgen.algebra.integrals.integrand import ClosedForm, Margin
from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.matrices import is_matrix, normal
from symgen.algebra.nodes import holds
from symgen.algebra.plain import plain
from symgen.algebra.spaces import Real, Space
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.centring import Centring
from symgen.codegen.estimate import EstimateWriter
from symgen.codegen.gathering import Gathering
from symgen.codegen.likelihood import write_feasibility, write_likelihood
from symgen.codegen.module import Function, Module, density_module, names_for
from symgen.codegen.moments import MeanSquare
from symgen.codegen.printer import Names
from symgen.codegen.ranges import range_source
from symgen.codegen.ridge import RidgeWriter, ridge_of
from symgen.codegen.stable import stable
from symgen.model.model import Variable
from symgen.record.recipe import Assignment, Condition, Recipe
from symgen.solve.bayes.inference import Inference
from symgen.solve.bayes.marginals import MarginalPosterior, marginals_of
from symgen.solve.bayes.updating import problem_of

Written = tuple[dict[str, Body], dict[str, str]]
"""Functions by name, and the summaries that they take."""

_PURPOSES = {
    "update": "The posterior's constants, and the log of the integral of likelihood times prior.",
    "estimate": "The MAP estimates, and the log-posterior over n at them.",
    "mean_log_density": "The mean log-density.",
    "likelihood": "The mean log-density less a constant, and its derivatives, from the statistics.",
    "feasibility": "How far inside each moving end of the support the nearest row is.",
    "feasible": "Where each parameter may lie, given the sample and the parameters before it.",
}
_IMPROPER = (
    "The posterior is not a distribution{place}: that needs {margin}. Add data, or use a prior that integrates to "
    "one, on every parameter."
)
_NO_MODE = (
    "No MAP estimate of {name} exists{place}: the posterior density has no single highest point in its space unless "
    "{margin}. "
    "Use a stronger prior, add data, or take estimator.posterior(data).mean instead."
)
_NO_MEAN = (
    "The posterior's tails are too heavy for {name} to have a mean{place}: that needs {margin}. Add data, or use a "
    "stronger prior."
)
_NO_EVIDENCE = "There is no evidence{place}: the prior has a finite integral only if {margin}. Choose such values."


def bayes_module(inference: Inference, title: str, mean: sp.Expr | None) -> Module:
    writer, common = _BayesWriter(inference), density_module(inference.joint.model, title, mean)
    functions = [*writer.functions(), *common.functions]
    settings = {name: value for name, value in common.settings.items() if name not in [f.name for f in functions]}
    settings |= writer.settings
    return Module(functions, settings, "BayesKernels")


class _BayesWriter:
    def __init__(self, inference: Inference) -> None:
        self._inference, joint, update = inference, inference.joint, inference.update
        self._later = tuple(update.values) if update else ()
        self._model = replace(joint.model, signs=update.signs(joint.model) if update else joint.model.signs)
        self._entries: dict[str, str] = {}
        """The summaries, which all the functions share."""
        self._names = self._fresh_names()
        self._constants = self._joined(joint.model.known + joint.model.sizes)
        earlier = {later: before for before, later in update.replaces.items()} if update else {}
        shown = {later: earlier.get(later, later).name for later in self._later}
        self.settings: dict[str, object] = {
            "hyperparameters": tuple(variable.name for variable in joint.hyperparameters),
            "unweighted": tuple(variable.name for variable in joint.unweighted),
            "updated": tuple(shown.values()),
            "definite": tuple(name for later, name in shown.items() if later.space.definite),
        }

    def functions(self) -> list[Function]:
        inference, model = self._inference, self._model
        bodies = self._sharing(self._likelihood)
        bodies |= self._sharing(self._update) if inference.update else {}
        bodies |= self._sharing(self._estimate) if inference.maximum else {}
        self.settings["needs_rows"] = any(body.uses_rows for name, body in bodies.items() if name != "feasibility")
        self.settings["intervals_need_rows"] = (
            "likelihood" not in bodies or bodies.get("feasibility", self._body()).uses_rows
        )
        numbers = self._joined(*(["*"] if self._entries else []), *self._entries)
        at_params = self._joined(model.params, self._constants, numbers)
        fitting = self._joined("rows, axes", self._constants, self._names[inference.joint.n], numbers)
        inputs = {"update": fitting, "estimate": fitting, "likelihood": at_params}
        table = ["return {", *(f"    {name!r}: {source}," for name, source in self._entries.items()), "}"]
        over_sample = [
            Function(name, inputs.get(name, f"rows, {at_params}"), _PURPOSES[name], bodies[name].lines)
            for name in _PURPOSES
            if name in bodies
        ]
        gathers = Function("summaries", self._constants, "What one pass over the data gathers.", table)
        return [gathers, *over_sample, *self._from_constants()]

    def _fresh_names(self) -> Names:
        joint = self._inference.joint
        return names_for(replace(joint.penalised, known=(*joint.model.known, *self._later)))

    def _sharing(self, write: Callable[[Names], Written]) -> dict[str, Body]:
        """From fresh names, a statistic gets the name that it has in the other functions, and is gathered once."""
        bodies, entries = write(self._fresh_names())
        if any(self._entries.get(name, source) != source for name, source in entries.items()):
            names = self._fresh_names()
            for name in self._entries:
                names.fresh(name)
            bodies, entries = write(names)
        self._entries |= entries
        return bodies

    def _joined(self, *groups: Sequence[Variable] | str) -> str:
        parts = (g if isinstance(g, str) else self._names.joined(v.symbol for v in g) for g in groups)
        return ", ".join(filter(None, parts))

    def _body(self, names: Names | None = None) -> Body:
        return Body(names or self._names, self._model.signs, [variable.symbol for variable in self._model.columns])

    def _estimate(self, names: Names) -> Written:
        assert self._inference.maximum
        writer = EstimateWriter(self._inference.maximum.recipe, names)
        search = self._inference.maximum.recipe.search
        if not (kinks := self._inference.kinks) or (search and search.kinks):
            return {"estimate": writer.body}, writer.gathering.entries
        body, places = self._body(names), []
        body.define(f"within({names.joined(kink.side for kink in kinks.values())})", writer.body)
        for parameter, kink in kinks.items():
            indices = free_indices(parameter)
            shape = tuple_of([body.source(index.size) for index in indices])
            places.append(
                f"{self._model.parameters.index(parameter)}: ({body.source(kink.centre, indices)}, ({shape}))"
            )
        body.say("return ", f"best_orthant(within, {{{', '.join(places)}}}, {[v.name for v in self._model.params]})")
        body.uses_rows = writer.body.uses_rows
        return {"estimate": body}, writer.gathering.entries

    def _update(self, names: Names) -> Written:
        """The posterior's constants take the place of a Recipe's parameters."""
        inference, joint = self._inference, self._inference.joint
        assert inference.update
        stages = [stage for stage in inference.stages if isinstance(stage, MatrixGaussianIntegrand)]
        ridges = {stage.constants["M"]: found for stage in stages if (found := ridge_of(stage, joint.model.parameters))}
        margins = [
            margin.free_of(joint.model.parameters)
            for stage in (() if joint.proper else inference.stages)
            for margin in stage.margins
            if stage.constants.get("M") not in ridges
        ]
        integral = sp.nan if inference.update.log_integral is None else inference.update.log_integral
        assignments = tuple(Assignment(*pair) for pair in inference.definitions.items())
        model = replace(self._model, params=self._later)
        recipe = Recipe(model, integral, assignments, None, (), integral, _conditions(margins, _IMPROPER))
        writer = RidgeWriter(recipe, names, ridges)
        return {"update": writer.body}, writer.gathering.entries

    def _likelihood(self, names: Names) -> Written:
        """What is needed at any values of the parameters."""
        model, objective, spaces = self._model, self._inference.joint.objective, self._feasible()
        loglik, gradients, ranges = (self._body(names) for _ in range(3))
        gathering, centring = (
            Gathering(loglik, model.parameters),
            Centring(model.parameters, (), model.signs, [objective]),
        )
        centred = stable(normal(centring.centred(objective)), model.signs)
        gathering.gather([centred, *(end for space in spaces for end in (space.low, space.high))])
        loglik.say("return ", loglik.sources(centred)[0])
        self.settings["batched"] = not (any(v.shape for v in model.variables) or centred.has(MeanSquare))
        gradients.lines = write_likelihood(centred, model.parameters, gradients, gathering) or []
        feasibility = write_feasibility(model, self._body(names), gathering)
        gathering.provide_to(ranges)

        def source(end: sp.Expr, variable: Variable) -> str:
            return ranges.sources(end, axes=[variable.indices])[0]

        if spaces:
            pairs = zip(spaces, model.params, strict=True)
            ranges.say("return ", tuple_of([range_source(s, partial(source, variable=v)) for s, v in pairs]))
        bodies = {"mean_log_density": loglik, "likelihood": gradients, "feasibility": feasibility, "feasible": ranges}
        return {name: body for name, body in bodies.items() if body and body.lines}, gathering.entries

    def _feasible(self) -> list[Space]:
        """For numerical integration. Empty unless each range is an interval set by the parameters before it."""
        model, problem = self._model, problem_of(self._inference.joint.model)
        spaces = [problem.feasible(parameter) for parameter in model.parameters]
        tangled = any(holds(sp.Tuple(s.low, s.high), model.parameters[k:]) for k, s in enumerate(spaces))
        if any(variable.shape for variable in model.params):
            tangled = any(holds(sp.Tuple(s.low, s.high), model.parameters) for s in spaces)
        return [] if tangled or model.constraints or any(s.discrete or s.definite for s in spaces) else spaces

    def _from_constants(self) -> list[Function]:
        inference, model = self._inference, self._model
        later, found = self._joined(self._constants, self._later), []

        def formula(name: str, arguments: str, purpose: str, expr: sp.Expr) -> None:
            body = self._body()
            body.say("return ", body.sources(looked_up(stable(expr, model.signs)))[0])
            found.append(Function(name, arguments, purpose, body.lines))

        formula(
            "log_prior", self._joined(model.params, self._constants), "The log of the prior.", inference.joint.log_prior
        )
        if inference.modes:
            lines = self._closed_forms(model.params, inference.modes, _NO_MODE)
            found.append(Function("mode", f"axes, {later}", "The MAP estimates.", lines))
        if inference.means:
            lines = self._closed_forms(model.params, inference.means, _NO_MEAN)
            found.append(Function("posterior_mean", f"axes, {later}", "The posterior mean of each parameter.", lines))
        if marginals := marginals_of(inference.stages):
            found.append(self._quantiles(marginals, later))
        if inference.log_predictive is not None:
            purpose = "The log-density of each new row, with the parameters integrated out."
            formula("log_predictive", self._joined(model.columns, later), purpose, inference.log_predictive)
        if inference.log_prior_mass:
            mass = Variable(sp.Dummy(), sp.Dummy("log_mass", real=True), Real)
            lines = self._closed_forms([mass], {mass.symbol: inference.log_prior_mass}, _NO_EVIDENCE)
            purpose = "The log of the prior's own integral."
            found.append(Function("log_prior_mass", self._joined("axes", self._constants), purpose, lines))
        return found

    def _quantiles(self, marginals: Mapping[sp.Expr, MarginalPosterior], constants: str) -> Function:
        body, level = self._body(), self._names.fresh("level")
        for parameter, marginal in marginals.items():
            shapes = body.sources(*marginal.shapes, axes=[free_indices(parameter)] * len(marginal.shapes))
            standard = self._names[marginal.standard]
            body.say(f"{standard} = ", f"special.{marginal.quantile}({', '.join([*shapes, level])})")
            if marginal.spread is None:
                body.assign(parameter, marginal.value)
            else:
                centre, spread = body.sources(marginal.value, marginal.spread)
                body.say(f"{self._names[parameter]} = ", f"{centre} + {standard} * np.sqrt(np.diag({spread}))")
        body.say("return ", tuple_of([self._names[parameter] for parameter in self._model.parameters]))
        return Function("quantiles", f"{level}, {constants}", "Of each parameter's own posterior.", body.lines)

    def _closed_forms(
        self, variables: Sequence[Variable], results: Mapping[sp.Expr, ClosedForm], refusal: str
    ) -> list[str]:
        conditions = [
            condition
            for parameter, result in results.items()
            for condition in _conditions(result.margins, refusal.replace("{name}", parameter.name))
        ]
        assignments = tuple(Assignment(parameter, result.value) for parameter, result in results.items())
        model = replace(self._model, params=tuple(variables))
        recipe = Recipe(model, sp.S.Zero, assignments, None, (), sp.S.Zero, tuple(conditions))
        lines = EstimateWriter(recipe, self._names).body.lines
        last = max(k for k, text in enumerate(lines) if text.startswith("return"))
        return [*lines[:last], f"return {tuple_of([self._names[variable.symbol] for variable in variables])}"]


def _conditions(margins: Iterable[Margin], refusal: str) -> tuple[Condition, ...]:
    conditions = []
    for value, strict in (margin for margin in dict.fromkeys(margins) if not margin.value.is_number):
        if is_matrix(value):
            words = refusal.replace("{place}", "").replace("{margin}", f"{plain(value)} definite, and {{place}}")
        else:
            words = refusal.replace("{margin}", f"{plain(value)} {'>' if strict else '>='} 0")
        conditions.append(Condition(value, words, strict))
    return tuple(conditions)
