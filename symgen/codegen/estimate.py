"""The generated function that fits: from the gathered statistics, through a Recipe's stages, to the estimate."""

from collections.abc import Iterable

import sympy as sp

from symgen.algebra.averages import average, is_inside, reaverage
from symgen.algebra.indexed import free_indices, substituted
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import is_matrix, normal, shape_of
from symgen.algebra.nodes import Avg, Quantile, Statistic, holds, mean_of, varies
from symgen.algebra.plain import plain
from symgen.algebra.tidy import collected, multiplied_out, shortest, tidy
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.cancelling import without_cancelling
from symgen.codegen.centring import Centring
from symgen.codegen.gathering import Gathering
from symgen.codegen.printer import Names
from symgen.codegen.regression import write_least_squares, write_regression
from symgen.codegen.saddle import LARGE, saddle_form
from symgen.codegen.search import SearchWriter
from symgen.codegen.squares import least_squares_in
from symgen.codegen.stable import stable, without_growth
from symgen.record.recipe import Assignment, Condition, Recipe, Regression
from symgen.runtime.errors import listed


class EstimateWriter:
    DEFERS = False
    """Whether the objective is returned as a function, for callers that may have no use for it."""

    def __init__(self, recipe: Recipe, names: Names) -> None:
        model = recipe.model
        self._recipe, self._signs, self._parameters = recipe, model.signs, model.parameters
        self.body = Body(names, model.signs, [variable.symbol for variable in model.columns])
        self.gathering = Gathering(self.body, model.parameters)
        self._profile = without_cancelling(recipe.profile, self._parameters, self._signs)
        moving = [term for term in sp.Add.make_args(self._profile) if holds(term, self._parameters)]
        self._centring = Centring(
            self._parameters,
            recipe.search.spaces if recipe.search else (),
            self._signs,
            [*moving, *(a.value for a in recipe.assignments)],
        )
        self._inlined: dict[sp.Expr, sp.Expr] = {}
        self._unknown = set(self._parameters)
        self._squares = {
            a.parameter: found
            for a in recipe.assignments
            if (found := least_squares_in(a.value)) and not holds(found.target, self._parameters)
        }
        grams = [problem.gram for problem in self._squares.values()]
        self._ranks, self._waiting = sp.sift(
            recipe.conditions, lambda condition: condition.margin in grams, binary=True
        )
        self._check_conditions()
        self._run(recipe.before)
        loglik = self._search() if recipe.search else self._source(self._loglik(self._profile))
        self._run(recipe.after)
        loglik = f"lambda: {self._recounted(loglik)}" if self.DEFERS else self._recounted(loglik)
        self.body.say("return ", f"({tuple_of([names[parameter] for parameter in self._parameters])}), {loglik}")

    def simplified(self, expr: sp.Expr) -> sp.Expr:
        """In the gathered statistics, with what cancels exactly cancelled."""
        centred = normal(self._centring.centred(substituted(expr, self._inlined)))
        if centred != expr and centred.has(sp.log) and centred.is_commutative:
            centred = expand_logs(centred, self._signs)
            centred = shortest(centred, expand_logs(multiplied_out(centred), self._signs))
        return stable(centred, self._signs)

    def anywhere(self, expr: sp.Expr) -> sp.Expr:
        """In the gathered statistics, at any values of the parameters."""
        expr = without_cancelling(expr, self._parameters, self._signs)
        return stable(normal(self._centring.centred(expr)), self._signs)

    def _loglik(self, expr: sp.Expr) -> sp.Expr:
        return self.simplified(collected(expr, lambda factor: holds(factor, self._parameters)))

    def _recounted(self, loglik: str) -> str:
        """Log-gammas of large data cancel the other means, so then the loglik takes a pass of its own."""
        model, body = self._recipe.model, self.body
        is_plain = self._recipe.objective == reaverage(average(model.log_density, self._parameters), self._parameters)
        form = saddle_form(model.log_density, self._signs) if is_plain and not model.log_density.has(Avg) else None
        sizes = [mean_of(size) for size in form.sizes if varies(size)] if form else []
        if not sizes:
            return loglik
        body.say("loglik = ", loglik)
        large = " or ".join(f"any_holds({self._source(reaverage(size))} > {LARGE})" for size in sizes)
        columns = body.names.joined(body.columns)
        arguments = body.names.joined(v.symbol for v in model.columns + model.params + model.known + model.sizes)
        body.lines += [
            f"if rows is not None and ({large}):",
            f"    (loglik,) = rows.means(lambda {columns}: (derived_log_density({arguments}),))",
        ]
        return "loglik"

    def _source(self, expr: sp.Expr) -> str:
        self.gathering.gather([expr])
        return self.body.sources(expr)[0]

    def _run(self, stages: Iterable[Assignment | Regression]) -> None:
        for stage in stages:
            if isinstance(stage, Regression):
                write_regression(stage, self.body, self.gathering)
                self._settle(stage.columns)
            elif problem := self._squares.get(stage.parameter):
                refusal = next(condition.refusal for condition in self._ranks if condition.margin == problem.gram)
                write_least_squares(stage.parameter, problem, refusal, self.body, self.gathering)
                self._settle([stage.parameter])
            elif stage.parameter in self._unknown:
                value = self.simplified(stage.value)
                value = (
                    shortest(value, tidy(value, self._signs))
                    if value != stage.value and value.is_commutative
                    else value
                )
                self.gathering.gather([value])
                if (
                    isinstance(value, Statistic)
                    and not holds(value, self._parameters)
                    and not isinstance(value, Quantile)
                ):
                    self._inlined[stage.parameter] = value
                self.body.assign(stage.parameter, value)
                self._settle([stage.parameter])

    def _settle(self, parameters: Iterable[sp.Expr]) -> None:
        self._unknown -= set(parameters)
        self._check_conditions()

    def _search(self) -> str:
        """Returns the source of the loglik at the estimate."""
        recipe = self._recipe
        assert recipe.search is not None
        unknowns, writer = list(recipe.search.spaces), SearchWriter(recipe, self.body, self.gathering, self.simplified)

        def split(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
            varying, fixed = sp.sift(sp.Add.make_args(expr), lambda term: holds(term, unknowns), binary=True)
            return sp.Add(*varying), sp.Add(*fixed)

        varying, fixed = split(self.simplified(self._profile))
        if is_inside(varying, unknowns):
            varying, fixed = split(recipe.profile)
            fixed = self.simplified(fixed)
            self._settle(writer.over_rows(varying))
        else:
            self._settle(writer.over_statistics(varying))
        return "loglik" if fixed == 0 else f"loglik + {self._source(fixed)}".replace("+ -", "- ")

    def _check_conditions(self) -> None:
        """Each as soon as the estimates in it are made."""
        ready, self._waiting = sp.sift(
            self._waiting, lambda condition: not holds(condition.margin, self._unknown), binary=True
        )
        for condition in ready:
            self._require(condition)

    def _require(self, condition: Condition) -> None:
        margin, body = self.simplified(condition.margin), self.body
        if is_matrix(condition.margin):
            length = shape_of(condition.margin)[0]
            body.call(
                "require_definite",
                self._source(margin),
                f"axes.names({str(length)!r}, {body.source(length)})",
                message=condition.refusal,
            )
            return
        self._require_rows_that_count(condition.margin)
        margin = grown[1] if (grown := without_growth(margin, self._signs)) else margin
        terms, indices = sp.Add.make_args(margin), free_indices(margin)
        self.gathering.gather([margin])
        if condition.strict and len(terms) > 1 and any(term.could_extract_minus_sign() for term in terms):
            test = f"clearly_positive({', '.join(body.sources(*terms, axes=[indices] * len(terms)))})"
        else:
            test = "False" if margin is -sp.oo else f"{body.sources(margin)[0]} {'>' if condition.strict else '>='} 0"
        if indices:
            body.call(
                "require_each",
                test,
                "axes",
                repr(tuple(str(index.size) for index in indices)),
                message=condition.refusal,
            )
        else:
            body.call("require", test, message=condition.refusal.replace("{place}", ""))

    def _require_rows_that_count(self, margin: sp.Expr) -> None:
        """Where the means in a condition are all zero, the likelihood may be flat and not rising."""
        means = sorted(margin.atoms(Avg), key=sp.default_sort_key)
        if not means or any(map(free_indices, (margin, *means))):
            return
        if any(holds(m, self._parameters) or self._signs.of(m) != 1 for m in means):
            return
        rest = self._recipe.objective.xreplace(dict.fromkeys(means, sp.S.Zero))
        if names := listed([parameter.name for parameter in self._parameters if not holds(rest, [parameter])]):
            refusal = (
                f"No estimate of {names} exists: every value fits equally well, as the sample has "
                f"{listed([f'{plain(mean)} = 0' for mean in means])}. Add other rows, or fix {names}."
            )
            self.body.call("require", f"{self._source(self.simplified(sp.Add(*means)))} > 0", message=refusal)
