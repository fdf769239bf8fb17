"""Each closed form of a conditional distribution, against numbers that share none of its algebra."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.spaces import Real
from symgen.runtime.conditional.regressor import RegressorKernels
from symgen.runtime.errors import SymgenError
from symgen.solve.integrate.conditional.best_predictor import BestPredictor
from symgen.verify.boxes import Reference, on_points
from symgen.verify.checker import Checker
from symgen.verify.claims import fault
from symgen.verify.compiled import agree
from symgen.verify.conditional import Measured, ScaledQuadrature, measure_quadratic
from symgen.verify.evaluate import Values, mp, value_of
from symgen.verify.family import TOLERANCE
from symgen.verify.masses import Integrator
from symgen.verify.points import Points


class Checks:
    def __init__(self, found: BestPredictor) -> None:
        self._found, self._checker = found, Checker(found.model)
        self._table = self._checker.points.table

    def run(self) -> None:
        found = self._found
        if found.model.data[0] not in found.partition.model.data:
            self._check_region()
        if self.whole and abs(self.whole.log_total) > TOLERANCE and not found.partition.cut:
            raise SymgenError(
                f"This is not a density: it integrates to {np.exp(self.whole.log_total):.6g}, not one, at one choice "
                "of sizes and parameters. Check its constant and its determinant."
            )
        if found.moments:
            self._check_moments()
            self._check_totals()

    @np.errstate(all="ignore")
    def run_compiled(self, kernels: RegressorKernels) -> None:
        """The generated formulas against the closed forms, which `run` has checked."""
        found, moments, variables = self._found, self._found.moments, {v.name: v for v in self._found.model.variables}
        for param_values in self.trial_params[:2]:
            columns = [
                np.array([param_values[name] - 1], int)
                if variables[name].space.categorical
                else np.array([param_values[name]])
                for name in kernels.columns
            ]
            constants = [param_values[name] for name in (*kernels.params, *kernels.known, *kernels.sizes)]
            formulas = [
                ("log-density", kernels.log_density, columns, ClosedForm(found.model.log_density)),
                ("marginal", kernels.log_marginal, columns[1:], ClosedForm(moments.log_total) if moments else None),
                ("conditional mean", kernels.conditional_mean, columns[1:], found.mean),
                ("conditional variance", kernels.conditional_variance, columns[1:], found.variance),
                ("risk", kernels.least_risk, [], found.risk),
            ]
            for what, function, rows, result in formulas:
                if function and result and self._converges(result, param_values):
                    agree(
                        np.ravel(function(*rows, *constants)), np.ravel(self._table(result.value, param_values)), what
                    )

    def references(self, sheet: Any, density: sp.Symbol) -> Iterator[Reference]:
        """Trial points, with the closed forms that `run` has checked under the sheet's names. Then the integrals."""
        found = self._found
        for param_values in self.trial_params:
            results = {sheet.mean: found.mean, sheet.risk: found.risk}.items()
            yield param_values | {
                name: self._table(r.value, param_values)
                for name, r in results
                if r and self._converges(r, param_values)
            }
        param_values = self.trial_params[0]
        values = param_values | on_points(
            [{v.name: param_values[v.name] for v in (found.target, *found.rest)}], density
        )
        values |= {} if found.mean else {sheet.mean: param_values[found.target.name]}
        if not found.risk and sheet.integrand is not None:
            values[sheet.risk] = self._table(sheet.integrand, param_values)
        elif not (found.risk or found.target.shape):
            values[sheet.risk] = values[sheet.variance] = 1
        yield values

    @cached_property
    def trial_params(self) -> list[dict[str, Any]]:
        trial_params = list(islice(self._candidate_params(), 6 if self._checker.points.all_scalar else 2))
        if not trial_params:
            raise SymgenError(
                "This is not a density: it is undefined at every value of the parameters that was tried. "
                "Check its determinant, and declare the blocks on the diagonal as sg.PositiveDefinite."
            )
        return trial_params

    @cached_property
    def whole(self) -> Measured | None:
        """The rest and then the target as one vector, at the first member, where the log-density is quadratic."""
        variables = (*self._found.rest, self._found.target)
        if not any(v.shape for v in variables) or any(v.space != Real for v in variables):
            return None
        return measure_quadratic(self._log_pdf, self.trial_params[0], [v.name for v in variables])

    def _candidate_params(self) -> Iterator[dict[str, Any]]:
        """Blocks drawn apart need not make a definite matrix."""
        ones = {size.name: 1 for size in self._found.partition.ones}
        for param_values in self._checker.trial_params:
            if ones:
                sizes = {size.name: param_values[size.name] for size in self._found.model.sizes} | ones
                places = {name: self._checker.random.uniform(0.3, 0.9) for name in param_values if name not in sizes}
                param_values = self._checker.points.place(places, sizes) or {}
            param_values = param_values | {
                s.name: self._table(value, param_values) for s, value in self._found.partition.meanings.items()
            }
            precision = self._found.marginal_precision
            matrices = [param_values[symbol.name] for symbol in self._found.partition.meanings]
            matrices += [] if precision is None else [self._table(precision, param_values)]
            if all(np.linalg.eigvalsh(np.asarray(m, float))[0] > 0 for m in matrices):
                yield from [param_values] if mp.isfinite(self._log_pdf(param_values)) else []

    def _log_pdf(self, values: Values) -> Any:
        """The log-density, as the user wrote it."""
        value = value_of(self._found.partition.stacked, values)
        return value if self._found.model.density is None else mp.log(value) if value >= 0 else mp.nan

    def _check_region(self) -> None:
        """The support, solved for the target, is the one that was declared."""
        joint, model = self._found.partition.model, self._found.model
        for first, second in ((joint, model), (model, joint)):
            inner, outer = (Points(each, np.random.default_rng(0)) for each in (first, second))
            for param_values in self.trial_params[:2]:
                for own, others in product((0.0, 0.3, 0.6, 0.999), repeat=2):
                    places = {v.name: own if v.name == model.data[0].name else others for v in joint.data}
                    values = inner.place(places, param_values)
                    if values and not outer.allows(second.columns, values, closed=True):
                        raise fault(f"the range of {model.data[0].name} given the rest is not the joint's support")

    def _check_moments(self) -> None:
        found, moments = self._found, self._found.moments
        assert moments
        quadrature = None if found.target.shape else ScaledQuadrature(found.model)
        for param_values in self.trial_params:
            log_total = float(self._table(moments.log_total, param_values))
            self._compare("the marginal", mp.log(self._table(moments.total, param_values)), log_total)
            for shown in (
                mp.log(self._table(moments.density, param_values)),
                self._table(moments.log_density, param_values),
            ):
                self._compare("the conditional density", shown, self._log_pdf(param_values) - log_total)
            if quadrature:
                measured = quadrature.measure(param_values, log_total)
            elif not (measured := measure_quadratic(self._log_pdf, param_values, [found.target.name])):
                raise SymgenError(
                    f"This is not a density: it does not fall away in every direction of {found.target.name}. "
                    "Check its signs, and declare the blocks on the diagonal as sg.PositiveDefinite."
                )
            if measured:
                self._compare("the marginal", log_total, measured.log_total)
                for what, result, value in zip(
                    ("mean", "variance"), (found.mean, found.variance), measured[1:], strict=True
                ):
                    if result and value is not None and self._converges(result, param_values):
                        self._compare(f"the conditional {what}", self._table(result.value, param_values), value)

    def _check_totals(self) -> None:
        """The marginal has a total of one, and its mean of the conditional variance is the risk."""
        found, risk = self._found, self._found.risk
        assert found.moments
        is_averaged = risk is not None and risk.value not in (found.error, sp.oo)
        if (self.whole or found.partition.ones) and not is_averaged:
            return
        marginal = self._integrator(found.moments.log_total)
        weighted = self._integrator(found.moments.log_total + sp.log(found.error)) if is_averaged else None
        for param_values in self.trial_params[: 4 if len(found.rest) == 1 else 1]:
            if (total := _settled(marginal.total(param_values))) and abs(total[0] - 1) > TOLERANCE + 10 * total[1]:
                raise SymgenError(
                    f"This is not a density: it integrates to about {total[0]:.4g}, not one. "
                    "Check its constant, its support and the parameters' spaces."
                )
            if (
                risk
                and weighted
                and self._converges(risk, param_values)
                and (total := _settled(weighted.total(param_values)))
            ):
                self._compare("the risk", self._table(risk.value, param_values), total[0], 1e-5 + 10 * total[1])

    def _integrator(self, log_density: sp.Expr) -> Integrator:
        return Integrator(Points(self._found.over_rest(log_density), np.random.default_rng(0)))

    def _converges(self, result: ClosedForm, param_values: Values) -> bool:
        return all(self._table(margin.value, param_values) > 0 for margin in result.margins)

    def _compare(self, what: str, derived: Any, measured: Any, tolerance: float = 1e-5) -> None:
        derived, measured = (np.ravel(value).astype(float) for value in (derived, measured))
        if not np.allclose(derived, measured, rtol=tolerance, atol=tolerance):
            raise fault(f"{what} is {derived[:4]} by its formula and {measured[:4]} by numbers")


def _settled(total: tuple[float, float] | None) -> tuple[float, float] | None:
    return total if total and total[1] < 0.05 * total[0] else None
