"""The method of moments."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.nodes import Avg
from symgen.codegen.compiled import CompiledMoments
from symgen.derive.derivation import require_family
from symgen.derive.likelihood.plots import FIT
from symgen.derive.matching.checks import trials
from symgen.derive.matching.equations import MomentEquations
from symgen.derive.matching.steps import MatchingSteps
from symgen.derive.result import DerivationOfResults
from symgen.derive.substitution import Substitution, boxed_lines, hat_values, sample_values
from symgen.derive.tables import sample_facts
from symgen.model.family import Family
from symgen.record.sheet import Plot, Sheet, Table
from symgen.record.steps import Step, as_number, line
from symgen.record.writer import in_full
from symgen.runtime.data.reading import read
from symgen.runtime.errors import require
from symgen.runtime.names import ByName


def moments(family: Family) -> "MethodOfMoments":
    """Derive the estimates at which a family's lowest moments equal the sample's."""
    require_family(family, "moments")
    require(family.params, "The family has no parameter to estimate. Declare one in params.")
    variables = family.data | family.params | family.known
    is_plain = not any(family.shape_of(key) or s.categorical or s.circular for key, s in variables.items())
    require(
        is_plain and len(family.data) == 1 and not (family.given or family.constraints),
        "The method of moments takes a family of one observed number, without arrays, labels, angles, covariates or "
        "constraints. Use sg.mle for this one.",
    )
    return MethodOfMoments(family)


class MethodOfMoments(DerivationOfResults):
    """`estimates` has the closed forms, and `equations` the moments that are matched, by their order."""

    _FIT_OPTIONS = ("weights", "start")

    def __init__(self, family: Family) -> None:
        self._matched = matched = MomentEquations(family)
        self.results, self.status = matched.results, "implicit" if matched.open else "closed"
        steps = self.results.checked(MatchingSteps(matched).all(), trials(matched))
        super().__init__(matched.write, "the method of moments", steps)

    @cached_property
    def estimates(self) -> ByName[sp.Expr]:
        closed = (variable for variable in self._matched.model.params if variable.symbol in self._matched.closed)
        return ByName({variable.public: self._formula(f"estimate:{variable.name}") for variable in closed})

    @cached_property
    def equations(self) -> dict[int, sp.Eq]:
        write = self._write
        sides = {
            j: (write.plain(moment), write.mean(Avg(self._matched.x**j))) for j, moment in self._matched.raw.items()
        }
        return {j: sp.Eq(*map(in_full, pair), evaluate=False) for j, pair in sides.items()}

    def sheet(self, options: Mapping[str, Any]) -> tuple[Sheet, dict[str, Any]]:
        """These estimates are never marked MLE."""
        return super().sheet({**options, "estimate": "hat"})

    def compile(self) -> CompiledMoments:
        """The estimator, as generated NumPy."""
        return self._matched.estimator

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        write, weights, estimator = self._write, arguments.get("weights"), self.compile()
        fit = estimator.fit(data, values=values, **arguments)
        sample = read(estimator.kernels, data, weights, values)
        marks = sp.Tuple(*(right for _, right in self._matched.equations))
        numbers = self.results.compiled(marks.xreplace(self._matched.statistics))(data, weights=weights, values=values)
        pairs = [*zip(map(write.plain, marks), numbers, strict=True)]
        pairs += [(write.hat(parameter), fit.params[parameter.name]) for parameter in self._matched.model.parameters]
        table = Table(FIT, (("Quantity",), ("Value",)), tuple(((name,), (as_number(v),)) for name, v in pairs))
        # A variance goes in as one number, not as the square of its root.
        squares = {own: sp.Symbol(f"{own.base.name}^2") for own, _ in pairs if own.is_Pow and own.base.is_Symbol}
        squares |= {1 / square: 1 / name for square, name in squares.items()}
        marked = {str(squares.get(own, own)): value for own, value in pairs}
        marked |= {own.base.name: value**0.5 for own, value in pairs if own in squares}
        boxed = (sp.Tuple(*own.terms).xreplace(squares) for own in boxed_lines(self.steps, "result"))
        lines = [line(terms[0], "=", terms[-1]) for terms in boxed]
        worked = Substitution(write, sample_values(write, sample) | hat_values(write, fit.params) | marked)
        facts = sample_facts(write, fit.n, sample.constants, weights is not None)
        return [*worked.opening(FIT, facts, lines), table]
