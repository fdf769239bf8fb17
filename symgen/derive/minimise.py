"""The minimum of a risk, by its Karush-Kuhn-Tucker conditions and its dual."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.codegen.compiled import CompiledRisk
from symgen.codegen.risk import RiskModule
from symgen.derive.joint.asked import AskedDerivation
from symgen.derive.joint.symbols import with_rows_explained
from symgen.derive.risk.checks import RiskChecker
from symgen.derive.risk.dual_steps import DualSteps
from symgen.derive.risk.fitted import risk_blocks
from symgen.derive.risk.notation import RiskNotation
from symgen.derive.risk.questions import RiskQuestions
from symgen.derive.risk.steps import RiskSteps
from symgen.model.family import Family
from symgen.model.risk import Risk
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.runtime.errors import require
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.names import ByName
from symgen.solve.risk.duality import Dual
from symgen.solve.risk.programme import Programme
from symgen.teach.joint.question import JointQuestion
from symgen.verify.inequalities import check_constrained_family


def minimise(risk: Risk, method: str | None = None) -> "Minimisation":
    """Derive the conditions for the minimum of a risk, and its dual.

    `method="online"` derives steps down one row's gradient at a time, as the perceptron takes.
    """
    require(
        isinstance(risk, Risk),
        f"minimise takes a Risk, not {type(risk).__name__}. Declare one with sg.Risk(loss, ...).",
    )
    require(method in (None, "online"), f"There is no method {method!r}. Use 'online', or leave it out.")
    require(
        method is None
        or not (risk.constraints or any(space.low.is_finite or space.high.is_finite for space in risk.params.values())),
        "Online steps keep to no constraint or bound. Declare the parameters as sg.Real, or leave out method.",
    )
    return Minimisation(risk, is_online=method == "online")


def likelihood_as_risk(family: Family) -> "Minimisation":
    """Maximum likelihood under inequalities, or where an array meets kinks."""
    check_constrained_family(family)
    return Minimisation(Risk.of_family(family))


class Minimisation(AskedDerivation):
    """Results are in the sheet's notation, and mappings are keyed by parameter."""

    def __init__(self, risk: Risk, is_online: bool = False) -> None:
        self.model, self._own = risk, Programme(risk)
        self._dual = None if is_online else Dual(self._own)
        subject = (
            "maximum likelihood"
            if risk.is_likelihood
            else "online steps"
            if is_online
            else "empirical risk minimisation"
        )
        module = RiskModule(self._own, is_online)
        super().__init__(TensorWriter(risk.joint, self._own.arrays), subject, ())
        self._estimator = CompiledRisk(module.source(self.title))
        self._FIT_OPTIONS = (
            *self._FIT_OPTIONS,
            "kernel",
            "epochs",
            "rate",
            "seed",
            "starts",
            *map(str, risk.joint.sizes),
        )
        self._say = RiskNotation(self._write, self._own)
        self._solved = DualSteps(self._say, self._own, self._dual) if self._dual else None
        self._written = RiskSteps(self._say, self._own, self._solved)
        self._checker = RiskChecker(self._own, self._dual, self._estimator.kernels)
        self._finish(self._written.all(), self._checker.references(self._say, self._solved))
        self.steps = with_rows_explained(self._write, self.steps)
        self.status = "closed" if self._dual and not (self._dual.left or self._own.conditions) else "implicit"

    @cached_property
    def objective(self) -> sp.Expr:
        return _as_sum(self._written.objective)

    @property
    def log_likelihood(self) -> sp.Expr:
        if not self.model.is_likelihood:
            raise AttributeError("A risk has no log_likelihood. Read its objective.")
        return -self.objective

    @cached_property
    def lagrangian(self) -> sp.Expr:
        """The objective itself, where there is no constraint and no slack."""
        return _as_sum(self._written.lagrangian)

    @cached_property
    def gradient(self) -> ByName[sp.Expr]:
        """Of the Lagrangian."""
        return self._by_parameter(self._say.gradient_line, self._own.params if self._dual else ())

    @cached_property
    def estimates(self) -> ByName[sp.Expr]:
        """Those that have a closed form, which may hold the multipliers."""
        return (
            self._by_parameter(self._solved.estimate_line, self._dual.estimates)
            if self._solved and self._dual
            else ByName({})
        )

    @cached_property
    def dual(self) -> sp.Expr | None:
        """To be maximised. It keeps any unknown that has no closed form. None where there is no multiplier."""
        return _as_sum(self._solved.value) if self._solved and self._own.conditions else None

    @cached_property
    def dual_constraints(self) -> list[sp.Rel]:
        lines = self._solved.constraints() if self._solved and self._own.conditions else []
        return [
            sp.Rel(*map(in_full, own.terms), own.relations[0] * (1 + (own.relations[0] == "=")), evaluate=False)
            for own in lines
        ]

    def compile(self) -> CompiledRisk:
        """The estimator, as generated NumPy."""
        return self._estimator

    def lambdify(self, question: str) -> Callable[..., Any]:
        """The objective or the log-likelihood, as a function of `(data, **values)`."""
        name = "log_likelihood" if self.model.is_likelihood else "objective"
        require(question == name, f"There is no function {question!r}. Ask for {name}.")
        return getattr(self._estimator, name)

    def _by_parameter(self, line_of: Callable[[sp.Expr], Any], entries: Iterable[sp.Expr]) -> ByName[sp.Expr]:
        nodes = {entry: self.model.nodes[symbol_of(entry).name] for entry in entries if entry in self._own.params}
        return ByName({node.public: in_full(line_of(entry).terms[1]) for entry, node in nodes.items()})

    def _asked(self) -> Iterable[JointQuestion]:
        return RiskQuestions(self._say, self._own, self._dual, self._checker)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        fit = self._estimator.fit(data, **values, **arguments)
        seen = observations_of(self._estimator.kernels, data, {**fit.sizes, **values}, categories=fit.axes)
        return risk_blocks(self._write, fit, seen.state)


def _as_sum(written: sp.Expr) -> sp.Expr:
    """In SymPy's own order."""
    return sp.Add(*sp.Add.make_args(in_full(written)))
