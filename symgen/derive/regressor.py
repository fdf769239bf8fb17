"""The conditional mean of one part of an observation given the rest, and its risk."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.integrals.integrand import ClosedForm
from symgen.codegen.compiled import CompiledRegressor
from symgen.codegen.regressor import regressor_source
from symgen.derive.conditional.fitted import data_blocks
from symgen.derive.conditional.steps import RegressorSheet
from symgen.derive.derivation import Derivation, require_family
from symgen.derive.mle import plain_mle
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.partition import partition_of
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, listing, say
from symgen.record.writer import Writer, in_full
from symgen.runtime.data.alignment import labelled
from symgen.runtime.errors import SymgenError, listed
from symgen.solve.integrate.conditional.best_predictor import best_predictor_of
from symgen.solve.integrate.conditional.checks import Checks
from symgen.solve.integrate.conditional.joining import joined
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.verify.boxes import checked
from symgen.verify.checker import Checker
from symgen.verify.family import check_family


def regressor(joint: Family, target: Any) -> "ConditionalMean":
    """Derive the best prediction of `target` from the rest of an observation, under square loss.

    The target is an observed variable. Where the joint observes one vector, it is some of that vector's entries: a
    position counting from 0, a slice, a column's name, `x[0]`, or a list of those.
    """
    require_family(joint, "regressor")
    if target is None:
        raise SymgenError("A regressor needs a target. Name the variable to predict, as in sg.regressor(joint, 'y').")
    if not joint.normalised:
        raise SymgenError(
            "The family is declared with normalised=False, so it is no distribution, and has no conditional mean. "
            "Declare the joint density of the data themselves."
        )
    return ConditionalMean(joint, target)


class ConditionalMean(Derivation):
    """Results are SymPy expressions in the user's symbols. One with no closed form is an Integral or a Sum."""

    def __init__(self, joint: Family, target: Any) -> None:
        partition = partition_of(joint, target)
        # Several arrays are left to Checks, which draws blocks that fit together.
        if partition.cut or not any(map(joint.shape_of, joint.data)):
            check_family(Checker(model_of(joint)))
        self._found = found = best_predictor_of(partition)
        self._checks = Checks(found)
        self._checks.run()
        write = Writer(found.model)
        self._sheet = RegressorSheet(found, write)
        super().__init__(write, "conditional mean", self._sheet.steps(joint))
        self.steps = checked(self.steps, write, self._checks.references(self._sheet, write.f))
        self.family = joint
        self.status = "closed" if found.mean else "numerical"
        self.conditions = tuple(dict.fromkeys(condition for step in self.steps for condition in step.conditions))

    @cached_property
    def marginal(self) -> sp.Expr:
        """The density of the rest."""
        moments = self._found.moments
        return self._written(moments.total) if moments else self._sheet.over(self._joint, self._found.target)

    @cached_property
    def conditional(self) -> sp.Expr:
        """The density of the target, given the rest."""
        return self._written(self._found.moments.density) if self._found.moments else self._joint / self.marginal

    @cached_property
    def conditional_mean(self) -> sp.Expr:
        mean = self._found.mean
        return self._written(mean.value) if mean else self._mean_of(self._sheet.y)

    @cached_property
    def conditional_variance(self) -> sp.Expr:
        """For a vector, its covariance matrix."""
        variance = self._found.variance
        return self._written(variance.value) if variance else self._mean_of(self._sheet.y**2) - self.conditional_mean**2

    @cached_property
    def risk(self) -> sp.Expr:
        """The mean square error of the conditional mean, summed over the entries of a vector."""
        if self._found.risk:
            return self._written(self._found.risk.value)
        variance = self.conditional_variance
        risk = (sp.Trace(variance) if variance.is_Matrix else variance) * self.marginal
        for variable in reversed(self._found.rest):
            risk = self._sheet.over(risk, variable)
        return risk

    def compile(self) -> CompiledRegressor:
        """The regressor, as generated NumPy. Its `fit` plugs in the maximum-likelihood estimate of the joint."""
        return self._fitting

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A result as a function of `(rows, **params)`. The rows may go by name instead, and the risk needs none."""
        formulas = self._formulas
        functions: dict[str, Callable[..., Any]] = {
            "marginal": formulas.marginal_density,
            "conditional": formulas.conditional_density,
            "conditional_mean": formulas.predict,
            "conditional_variance": formulas.variance,
            "risk": lambda rows=None, /, **values: formulas.risk(**values),
        }
        if question not in functions:
            raise SymgenError(f"There is no result {question!r}. Ask for {listed(list(functions), 'or')}.")
        return functions[question]

    @property
    def _joint(self) -> sp.Expr:
        return self._written(density_of(self._found.model))

    def _written(self, expr: sp.Expr) -> sp.Expr:
        return in_full(self._found.written(self._write, expr))

    def _mean_of(self, function: sp.Expr) -> sp.Expr:
        return self._sheet.over(function * self._joint, self._found.target) / self.marginal

    @cached_property
    def _formulas(self) -> CompiledRegressor:
        return self._compiled({}, None)

    @cached_property
    def _fitting(self) -> CompiledRegressor:
        if not self.family.params:
            return self._formulas
        family, parts = joined(self._found, self._checks) or (self.family, {})
        refusal = "The joint cannot be fitted, so pass its parameters to predict(...) and risk(...)."
        if family.expression.has(sp.BlockMatrix):
            remedy = "To fit block matrices, make each block of the mean and of the matrix a parameter of its own."
            return self._compiled({"no_fit": f"{refusal} {remedy}"}, None)
        try:
            return self._compiled({"joined": parts}, plain_mle(family).compile().source)
        except SymgenError as error:
            return self._compiled({"no_fit": f"{refusal} {error}"}, None)

    def _compiled(self, settings: dict[str, object], joint: str | None) -> CompiledRegressor:
        settings["defaults"] = {name: labelled(value, name) for name, value in self.family.values.items()}
        settings["ones"] = tuple(size.name for size in self._found.partition.ones)
        compiled = CompiledRegressor(regressor_source(self._found, self.family.name or "Regressor", settings, joint))
        self._checks.run_compiled(compiled.kernels)
        return compiled

    def _answer_key(self) -> Mapping[str, Question]:
        """Those that have a closed form."""
        found, sheet, write = self._found, self._sheet, self._write
        if not found.moments:
            return {}
        rest, y = listing(sheet.rest), sheet.y
        asked = {
            "marginal": (say("the marginal density of {}", rest), sheet.marginal, ClosedForm(found.moments.total)),
            "conditional": (
                say("the density of {} given {}", y, rest),
                sheet.conditional,
                ClosedForm(found.moments.density),
            ),
            "conditional_mean": (say("the mean of {} given {}", y, rest), sheet.mean, found.mean),
            "conditional_variance": (say("the variance of {} given {}", y, rest), sheet.variance, found.variance),
            "risk": (say("the mean square error of the best prediction of {}", y), sheet.risk, found.risk),
        }
        meanings = {write.plain(symbol): write.plain(value) for symbol, value in found.partition.meanings.items()}
        own = Writer(
            replace(found.model, known=tuple(v for v in found.model.known if write.plain(v.symbol) not in meanings))
        )
        densities = {"marginal": tuple(found.rest), "conditional": (found.target,)}
        return {
            key: Question(
                own,
                prompt,
                name,
                found.written(write, result.value),
                density_of=densities.get(key, ()),
                meanings=meanings,
            )
            for key, (prompt, name, result) in asked.items()
            if result
        }

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        fit = self.compile().fit(data, values=values, **arguments)
        declared = model_of(self.family) if self._found.partition.cut else self._found.partition.model
        return data_blocks(declared.params, self._write, fit, data, self._sheet.risk)
