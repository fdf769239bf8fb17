"""The source of a family's kernels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Binder, Entry, Holds, Over, free_indices, fresh_index, looked_up
from symgen.algebra.integrals.matching import square_in
from symgen.algebra.kinks import breaks
from symgen.algebra.logs import as_gammas
from symgen.algebra.matrices import Mat, normal
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import holds, mean_of, varies
from symgen.algebra.plain import plain
from symgen.algebra.spaces import Real, Space
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.copies import Copies, copies_of
from symgen.codegen.estimate import EstimateWriter
from symgen.codegen.likelihood import write_feasibility, write_likelihood
from symgen.codegen.predictors import predictor_form
from symgen.codegen.printer import Names, Printer
from symgen.codegen.ranges import range_source, widest, with_rounding_slack
from symgen.codegen.saddle import write_log_density
from symgen.codegen.stable import stable
from symgen.codegen.standard import location_of, standardised
from symgen.model.censoring import PartlyObserved
from symgen.model.family import Family
from symgen.model.model import Constraint, FamilyModel, Variable
from symgen.record.recipe import Recipe, Regression
from symgen.runtime.data.alignment import labelled
from symgen.runtime.kernels import Layout, Units


@dataclass(frozen=True)
class Function:
    name: str
    arguments: str
    purpose: str
    lines: Sequence[str]
    is_kernel: bool = True
    """Whether it is a field of Kernels, and not a helper."""


@dataclass(frozen=True)
class Module:
    """What the templates are filled with."""

    functions: Sequence[Function]
    settings: dict[str, object]
    """The fields of Kernels that are not functions."""
    kind: str = "Kernels"
    """The runtime class that holds them."""


class Source(str):
    """A setting that is code, not text."""

    def __repr__(self) -> str:
        return str(self)


def names_for(model: FamilyModel) -> Names:
    """The user's variables get the first choice of names."""
    names = Names([v.symbol for v in model.columns if v.space.categorical], [v.symbol for v in model.known])
    names.joined(variable.symbol for variable in model.variables)
    return names


def module_of(recipe: Recipe, title: str, mean: sp.Expr | None, units: Units | None) -> Module:
    writer = _KernelWriter(recipe.model)
    fitting, facts = writer.fitting(recipe)
    functions = [*writer.densities(), *fitting, *writer.ranges(), *writer.constraints(), *writer.mean(mean)]
    functions += writer.standard_form() + writer.second_order()
    if recipe.search or any(isinstance(stage, Regression) for stage in (*recipe.before, *recipe.after)):
        facts["cancels"] = True
    if not recipe.search or recipe.search.proved:
        facts["has_one_maximum"] = True
    if units:
        facts["units"] = units._replace(reach=1e20 if recipe.search and recipe.search.proved else units.reach)
    return _module(recipe.model, title, functions, facts)


def with_nested(module: Module, name: str, purpose: str, source: str) -> Module:
    """With a function that makes the kernels of another family."""
    lines = [*source.replace("\n\n\n", "\n\n").splitlines(), "", "return derived_kernels()"]
    return replace(module, functions=[*module.functions, Function(name, "", purpose, lines)])


def density_module(model: FamilyModel, title: str, mean: sp.Expr | None = None, with_draws: bool = False) -> Module:
    """All that needs no estimate."""
    writer = _KernelWriter(model)
    functions = [*writer.densities(), *writer.ranges(), *writer.constraints(), *writer.mean(mean)]
    functions += writer.standard_form() if with_draws else []
    return _module(model, title, functions, {"summaries": None, "estimate": None, "needs_rows": True})


def _module(model: FamilyModel, title: str, functions: Sequence[Function], facts: dict[str, object]) -> Module:
    settings: dict[str, object] = {
        role: tuple(v.name for v in getattr(model, role)) for role in ("data", "given", "params", "known", "sizes")
    }
    settings["layouts"] = {
        v.name: Layout(tuple(map(str, v.shape)), str(v.space.high) if v.space.categorical else None)
        for v in model.variables
        if v not in model.sizes
    }
    labels = [variable.symbol for variable in model.columns if variable.space.categorical]
    optional = {
        "fixed": {name: labelled(value, name) for name, value in model.family.values.items()},
        "kinked": bool(breaks(model.log_density, model.parameters)),
        "has_sums": model.log_density.has(Binder),
        "cancels": as_gammas(model.log_density).has(sp.gamma, sp.loggamma, sp.exp),
        "numbered": any(holds(test, labels) for test in model.log_density.atoms(Holds)),
    }
    if len(model.data) > 1 or model.data[0].shape:
        optional["draw_vectors"] = Source("vector_draws") if model.family.normalised else None
    optional["observation"] = _observation(model.family)
    settings |= facts | {name: value for name, value in optional.items() if value}
    settings |= {} if model.family.normalised else {"normalised": False}
    return Module(functions, {"title": title, "fingerprint": "", **settings})


def _observation(family: Family) -> Source | None:
    if not isinstance(family, PartlyObserved) or not (family.censoring or family.truncation == "by row"):
        return None
    support = range_source(family.hull, Printer(Names()).doprint)
    return Source(
        f"Observation({family.tails.variable.name!r}, {support}, {family.censoring!r}, {family.truncation == 'by row'})"
    )


def _magnitude(total: sp.Expr) -> sp.Expr:
    terms = [term.as_coeff_Mul() for term in sp.Add.make_args(total)]
    return sp.Add(
        *(abs(c) * (Over(_magnitude(t.body), t.index) if isinstance(t, Over) else sp.Abs(t)) for c, t in terms)
    )


class _KernelWriter:
    def __init__(self, model: FamilyModel) -> None:
        self._model, self._names = model, names_for(model)
        self._constants = model.known + model.sizes
        self.log_density = stable(model.log_density, model.signs)

    def _arguments(self, *groups: Sequence[Variable] | str) -> str:
        return ", ".join(
            filter(None, (g if isinstance(g, str) else self._names.joined(v.symbol for v in g) for g in groups))
        )

    def _body(self) -> Body:
        return Body(self._names, self._model.signs, [variable.symbol for variable in self._model.columns])

    def _breaks(self) -> list[Function]:
        model, body = self._model, self._body()
        margins = breaks(model.log_density, model.parameters)
        margins += [v.symbol - v.space.end(side) for v, side in model.moving_ends() if not v.space.discrete]
        if not margins:
            return []
        body.say("return ", tuple_of(body.sources(*margins, axes=[*map(free_indices, margins)])))
        purpose = "Zero where a row is on a kink, a jump or an end of the support that a parameter moves."
        return [Function("breaks", self._arguments(model.columns, model.params, self._constants), purpose, body.lines)]

    def densities(self) -> list[Function]:
        model, density, gradients = self._model, self._body(), self._body()
        write_log_density(density, model.log_density)
        if any(variable.shape for variable in model.variables):
            objective = average(self.log_density, model.parameters)
            scores = [reaverage(gradient(objective, parameter), model.parameters) for parameter in model.parameters]
        else:
            # Row by row, x - mu is exact where the mean of x less mu is not, and (x/s)**k is finite where x**k is not.
            scores = [mean_of(derivative(self.log_density, parameter)) for parameter in model.parameters]
        gradients.say("return ", tuple_of(gradients.sources(*scores, axes=[free_indices(p) for p in model.parameters])))
        return [
            Function(
                "log_density",
                self._arguments(model.columns, model.params, self._constants),
                "The log-density of each row.",
                density.lines,
            ),
            Function(
                "gradient",
                self._arguments("rows", model.params, self._constants),
                "The derivative of its mean in each parameter.",
                gradients.lines,
            ),
            *self._breaks(),
        ]

    def second_order(self) -> list[Function]:
        """For a regression that is smooth in its parameters."""
        model, body = self._model, self._body()
        is_plain = not any(v.space.definite or v.space.simplex or v.space.discrete for v in model.params)
        if not (model.given and is_plain) or any(model.moving_ends()) or breaks(model.log_density, model.parameters):
            return []
        if (form := predictor_form(model.log_density, model.parameters)) is None or form.penalty != 0:
            return []
        body.say("return ", form.write(body))
        purpose = "The gradient and the Hessian of the mean log-density, through its linear predictors."
        return [Function("second_order", self._arguments("rows", model.params, self._constants), purpose, body.lines)]

    def standard_form(self) -> list[Function]:
        model, body = self._model, self._body()
        if (found := standardised(model)) is None:
            return self._location() or self._completed_square()
        found.write(body, model.data[0].symbol)
        purpose = "The data as a monotone function of a standard variable, and the inverse."
        return [
            Function("standard_form", self._arguments(model.given, model.params, self._constants), purpose, body.lines)
        ]

    def _location(self) -> list[Function]:
        model, body = self._model, self._body()
        if (location := location_of(model)) is None:
            return []
        body.say("return ", body.source(location))
        purpose = "How far the covariates shift the data."
        return [Function("location", self._arguments(model.given, model.params, self._constants), purpose, body.lines)]

    def _completed_square(self) -> list[Function]:
        model, body, x = self._model, self._body(), self._model.data[0]
        if len(model.columns) > 1 or not (isinstance(x.symbol, Mat) and x.space == Real and model.family.normalised):
            return []
        if (square := square_in(model.log_density, x.symbol, model.signs)) is None or square.centre == 0:
            return []
        body.say("return ", tuple_of(body.sources(normal(square.centre), square.covariance)))
        purpose = "The centre and the covariance that the draws have."
        return [Function("completed_square", self._arguments(model.params, self._constants), purpose, body.lines)]

    def fitting(self, recipe: Recipe) -> tuple[list[Function], dict[str, object]]:
        """The functions, and the fields of Kernels that say what they need."""
        copies = copies_of(recipe)
        estimate = EstimateWriter(copies.recipe if copies else recipe, self._names)
        nearby, need_rows = self._near_estimate(recipe, estimate, copies)
        entries, constants = estimate.gathering.entries, self._arguments(self._constants)
        table = (
            ["return {", *(f"    {name!r}: {source}," for name, source in entries.items()), "}"]
            if entries
            else ["return {}"]
        )
        inputs = self._arguments("rows, axes", constants, *(["*"] if entries else []), *entries)
        gathers, gives = "What one pass over the data gathers", "The estimates, and the mean log-density at them"
        if not copies:
            functions = [
                Function("summaries", constants, f"{gathers}.", table),
                Function("estimate", inputs, f"{gives}.", estimate.body.lines),
            ]
            facts: dict[str, object] = {"needs_rows": estimate.body.uses_rows, "intervals_need_rows": need_rows}
            if estimate.gathering.summed:
                facts["summed"] = tuple(estimate.gathering.summed)
            return functions + nearby, facts
        uses_rows = estimate.body.uses_rows
        whole, arguments, value = copies.sources(self._body().source(copies.size), constants, uses_rows)
        functions = [
            Function("copy_summaries", constants, f"{gathers}, for one copy.", table, is_kernel=False),
            Function("copy_estimate", inputs, f"{gives}, for one copy.", estimate.body.lines, is_kernel=False),
            Function("summaries", constants, f"{gathers}.", [f"return {whole}"]),
            Function("estimate", self._arguments("rows, axes", arguments), f"{gives}.", [f"return {value}"]),
        ]
        return functions + nearby, {"needs_rows": uses_rows, "intervals_need_rows": need_rows}

    def _near_estimate(
        self, recipe: Recipe, estimate: EstimateWriter, copies: Copies | None
    ) -> tuple[list[Function], bool]:
        """The functions for intervals, and whether those need the rows. They may add to what is gathered."""
        model, gathering, functions = self._model, estimate.gathering, []
        whole = replace(recipe, profile=reaverage(average(model.log_density, model.parameters), model.parameters))
        own = getattr(copies_of(whole), "recipe", None) if copies else whole
        logliks = None
        if own and not (copies and estimate.body.uses_rows):
            body = Body(self._names, own.model.signs, [variable.symbol for variable in own.model.columns])
            logliks = write_likelihood(estimate.anywhere(own.profile), own.model.parameters, body, gathering)
        feasibility = write_feasibility(model, self._body(), None if copies else gathering)

        def inputs(entries: Collection[str]) -> str:
            return self._arguments(model.params, self._constants, *(["*"] if entries else []), *entries)

        entries = (["parts"] if not estimate.body.uses_rows else []) if copies else list(gathering.entries)
        purpose = "The mean log-density less a constant, and its derivatives, from the statistics"
        if logliks and copies:
            one = Function("copy_likelihood", inputs(gathering.entries), f"{purpose} of one copy.", logliks, False)
            params, constants = self._arguments(model.params), self._arguments(self._constants)
            arguments = f"parts, {copies.group}, [{params}], [{constants}], derived_copy_likelihood"
            logliks = [f"return likelihood_of_copies({arguments})"]
            functions.append(one)
        if logliks:
            functions.append(Function("likelihood", inputs(entries), f"{purpose}.", logliks))
        if feasibility:
            purpose = "How far inside each moving end of the support the nearest row is."
            functions.append(Function("feasibility", f"rows, {inputs(entries)}", purpose, feasibility.lines))
        is_kinked = bool(breaks(model.log_density, model.parameters))
        return functions, not logliks or is_kinked or bool(feasibility and feasibility.uses_rows)

    def ranges(self) -> list[Function]:
        model, body = self._model, self._body()

        def lines(variables: Sequence[Variable], spaces: Sequence[Space]) -> list[str]:
            sources = [
                range_source(Space() if space.categorical else space, partial(body.source, axes=variable.indices))
                for variable, space in zip(variables, spaces, strict=True)
            ]
            return [f"return ({tuple_of(sources)})"]

        constants, columns = model.params + model.known, model.columns
        supports = [with_rounding_slack(model, model.closed_support(variable)) for variable in columns]
        return [
            Function(
                "spaces",
                self._arguments(model.params, self._constants),
                "Where each parameter and known constant may lie.",
                lines(constants, [v.space for v in constants]),
            ),
            Function(
                "support",
                self._arguments(columns, model.params, self._constants),
                "Where each column may lie.",
                lines(columns, supports),
            ),
            Function(
                "widest_support",
                self._arguments(columns, self._constants),
                "Where each column may lie, for some parameters.",
                lines(columns, [widest(model, v.space) for v in columns]),
            ),
        ]

    def constraints(self) -> list[Function]:
        model, body = self._model, self._body()

        def lines(constraints: Sequence[Constraint]) -> list[str]:
            tests = [
                (plain(c.excess), [body.source(e, free_indices(c.excess)) for e in (c.excess, _magnitude(c.excess))])
                for c in constraints
            ]
            return [
                "return {",
                *(f"    {words + ' = 0'!r}: balances({', '.join(terms)})," for words, terms in tests),
                "}",
            ]

        kinds = (
            ("parameter_constraints", model.params, model.constraints),
            ("data_constraints", model.columns, model.data_constraints),
        )
        functions = [
            Function(name, self._arguments(variables, self._constants), "Whether each holds.", lines(own))
            for name, variables, own in kinds
            if own
        ]
        if model.domain:
            margins = [f"    {plain(margin)!r}: {body.source(margin)}," for margin in model.domain]
            arguments = self._arguments(model.given, model.params, self._constants)
            purpose = "What must not be negative, for the density to be defined."
            functions.append(Function("domain", arguments, purpose, ["return {", *margins, "}"]))
        if stated := model.constraints[sum(variable.space.simplex for variable in model.params) :]:
            line = f"return ({tuple_of([body.source(c.excess, free_indices(c.excess)) for c in stated])})"
            purpose = "What each constraint holds at zero."
            functions.append(Function("excess", self._arguments(model.params, self._constants), purpose, [line]))
        return functions

    def mean(self, mean: sp.Expr | None) -> list[Function]:
        if mean is None or not varies(mean):
            return self._log_probabilities()
        model, body = self._model, self._body()
        body.say("return ", body.sources(stable(mean, model.signs), axes=[model.data[0].indices])[0])
        return [
            Function(
                "mean",
                self._arguments(model.given, model.params, self._constants),
                "The mean of the data, given the covariates.",
                body.lines,
            )
        ]

    def _log_probabilities(self) -> list[Function]:
        """Where a label only picks entries, so that all its values can share one sum over the categories."""
        model, body, (data, *others) = self._model, self._body(), self._model.data
        if others or data.shape or not (data.space.categorical and model.given and model.log_density.has(Over)):
            return []
        density, index = looked_up(self.log_density), fresh_index(data.space.high)
        picks = {own: own.xreplace({data.symbol: index}) for own in density.atoms(Entry) if data.symbol in own.indices}
        if not picks or holds(density := density.xreplace(picks), [data.symbol]) or not varies(density):
            return []
        body.say("return ", body.sources(density, axes=[(index,)])[0])
        arguments = self._arguments(model.given, model.params, self._constants)
        return [Function("log_probabilities", arguments, "Of each label, given the covariates.", body.lines)]
