"""Trials of a most powerful test against the user's own density."""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from symgen.derive.testing.design import Planner
from symgen.derive.testing.regions import (
    ExtremeRegion,
    SimulatedRegion,
    SumRegion,
)
from symgen.derive.testing.simple import SimpleTest
from symgen.verify.boxes import Reference
from symgen.verify.claims import fault
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of
from symgen.verify.means import tabulated


def trials(test: SimpleTest) -> Iterator[Reference]:
    """The ratio is checked against the density, and a distribution by its moment generating function."""
    checker, model, write, region = test.checker, test.model, test.write, test.region
    for param_values in checker.trial_params[:4]:
        at = [
            param_values | {p.name: float(checker.points.table(v, param_values)) for p, v in point.items()}
            for point in test.points
        ]
        trial = checker.trial(at[int(isinstance(region, ExtremeRegion) and not region.is_wider)], 12)
        values = trial.values | {write.n.name: len(trial.rows)}
        low, high = (checker.formula({k: point[k] for k in trial.constants}, trial.rows) for point in at)
        agree(float(value_of(test.written_ratio, values)), high - low, "log-likelihood ratio", 100)
        if (
            not isinstance(region, ExtremeRegion)
            and test.side * checker.points.table(test.linear_form[0], param_values) <= 0
        ):
            raise fault("the likelihood ratio runs the other way on a trial sample")
        if isinstance(region, SumRegion):
            _check_summand(test, region, at[0])
        if isinstance(region, SimulatedRegion):
            continue
        design = Planner(test).design(len(trial.rows), {v.name: values[v.name] for v in model.known + model.given})
        values |= {test.alpha.name: design.size, test.written_statistic: design.threshold}
        yield values | region.quantiles | {"#threshold": design.threshold, "#power": design.power}


def _check_summand(test: SimpleTest, region: SumRegion, param_values: Reference) -> None:
    summand, table = region.summand, test.checker.points.table
    if found := tabulated(test.checker, summand.term, param_values):
        terms, masses = found
        t = -0.3 / (np.sqrt(masses @ (terms - masses @ terms) ** 2) or 1)
        claimed = table(summand.generating(sp.Float(t), *summand.additive, *summand.common), param_values)
        agree(float(sp.log(claimed)), np.log(masses @ np.exp(t * terms)), "moment generating function", 1000)
