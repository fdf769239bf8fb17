"""The exponential form of a family, as results: its sufficient statistic, natural parameter and log-partition."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.indexed import Delta, Holds
from symgen.algebra.nodes import extreme, holds, varies
from symgen.algebra.simplifying import with_one_logarithm
from symgen.algebra.tidy import multiplied_out
from symgen.derive.result import Result, Results
from symgen.record.steps import say
from symgen.solve.maximise.natural import is_full_and_regular, natural_form
from symgen.teach.equivalence import FORM_QUESTIONS as KEYS
from symgen.verify.boxes import Reference
from symgen.verify.checker import Checker
from symgen.verify.compiled import agree


def exponential_keys(model: Any) -> Sequence[str]:
    """Those that the family has. Where the support moves, there may still be a sufficient statistic."""
    is_plain = not (model.given or model.constraints or any(v.shape or v.space.categorical for v in model.variables))
    form = natural_form(model) if is_plain and not model.log_density.has(sp.Piecewise, Holds, Delta) else None
    if form is None or not (_are_independent(form.coefficients) and _are_independent(form.statistics)):
        return ()
    ends = [variable.space.end(side) for variable, side in model.moving_ends()]
    return () if any(map(varies, ends)) else KEYS[:1] if ends or not model.family.normalised else KEYS


def _are_independent(functions: Sequence[sp.Expr]) -> bool:
    """Otherwise fewer statistics would do."""
    rows = [multiplied_out(function).as_coefficients_dict() for function in functions]
    terms = {term for row in rows for term in row} - {1}
    return bool(sp.Matrix([[row.get(term, 0) for term in terms] for row in rows]).rank() == len(rows))


class ExponentialForm:
    """It records its results. `refusal` says why the family has no such form, if it has none."""

    def __init__(self, results: Results, checker: Checker) -> None:
        write, model, self._checker = results.write, results.write.model, checker
        keys, form = exponential_keys(model), natural_form(model)
        self.refusal = "" if keys == KEYS else _why_not(model, form is not None)
        if not keys or form is None:
            return
        # The sign and the number in front go with the parameter.
        numbers = [_leading(statistic) for statistic in form.statistics]
        self.statistics = [sp.expand_mul(t / number) for t, number in zip(form.statistics, numbers, strict=True)]
        self.natural = [with_one_logarithm(c * k, model.signs) for c, k in zip(form.coefficients, numbers, strict=True)]
        self.log_partition, self.base = -form.constant, form.base
        self.is_full = not self.refusal and is_full_and_regular(model, form)
        self.totals = [write.total(average(statistic)) for statistic in self.statistics]
        extremes = [extreme(side, variable.symbol) for variable, side in model.moving_ends()]
        self.letters, self.etas = (_letters(write, len(self.natural), *own) for own in ("TUS", ("eta", "nu", "xi")))
        self.name = sp.Symbol(write.names.fresh("A", "B", "psi"))
        sums = _joined([*(results.n * average(statistic) for statistic in self.statistics), *extremes])
        shown = _joined([*self.totals, *map(write.mean, extremes)])
        name, marking = sp.Symbol(write.names.fresh("S", "V")), {"equivalence": "one-to-one"}
        results.line(
            Result(
                KEYS[0],
                ("a sufficient statistic with as few entries as possible",),
                name,
                sums,
                lambda _: None,
                shown=shown,
                marking=marking,
            )
        )
        if self.refusal:
            return
        for param_values in (
            param_values for param_values in checker.trial_params[:3] if self.reference(param_values) is not None
        ):
            agree(
                float(checker.points.table(self.log_partition, param_values)),
                self.reference(param_values),
                "exponential form",
                100,
            )
        natural, name = _joined(self.natural), _joined(self.etas)
        affine = {"equivalence": "affine", "meanings": {}}
        results.line(Result(KEYS[1], ("the natural parameter",), name, natural, lambda _: None, marking=affine))
        results.meanings |= dict(zip(self.etas, map(write.plain, self.natural), strict=True))
        prompt = say("the log-partition function {}", self.name)
        results.line(
            Result(KEYS[2], prompt, self.name, self.log_partition, self.reference, marking={"equivalence": "shifted"})
        )

    def reference(self, values: Reference) -> Any:
        """The log-partition function: what the other parts leave of the user's log-density."""
        terms = (natural * statistic for natural, statistic in zip(self.natural, self.statistics, strict=True))
        parts, whole = self._checker.points.table(sp.Add(self.base, *terms), values), self._checker.log_density(values)
        return parts - whole if abs(whole) < 1e30 else None  # Beyond that, the difference has no digits left.


def _leading(statistic: sp.Expr) -> sp.Expr:
    return max(sp.Add.make_args(statistic), key=sp.count_ops).as_coeff_Mul()[0] if not statistic.is_Add else sp.S.One


def _letters(write: Any, count: int, *wishes: str) -> list[sp.Symbol]:
    stem = write.names.fresh(*wishes)
    return [sp.Symbol(stem if count == 1 else write.names.fresh(f"{stem}_{k + 1}")) for k in range(count)]


def _joined(parts: Sequence[sp.Basic]) -> sp.Basic:
    return parts[0] if len(parts) == 1 else sp.Tuple(*parts)


def _why_not(model: Any, is_parted: bool) -> str:
    if ends := [p.name for p in model.parameters if any(holds(v.space.end(s), [p]) for v, s in model.moving_ends())]:
        return f"This is no exponential family: its support depends on {ends[0]}. Fix that parameter."
    if not is_parted:
        return (
            "No exponential form was found: the log-density is not a sum of products of a function of the parameters "
            "and one of the data. Fix the parameters that stay inside, such as a shape or a location."
        )
    return "The exponential form is given for numbers, without arrays, labels, cases, covariates or constraints."
