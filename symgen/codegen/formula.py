"""Any expression in means over the rows, as a NumPy function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from symgen.codegen.body import Body, tuple_of
from symgen.codegen.bundle import run
from symgen.codegen.module import names_for
from symgen.codegen.stable import stable
from symgen.model.recipe import Assignment, Recipe
from symgen.runtime.estimator import Estimator
from symgen.runtime.names import name_of


class Formula:
    """Parameters that `assignments` cover are estimated from the data; the caller gives the others."""

    def __init__(
        self,
        recipe: Recipe,
        estimator: Estimator,
        exprs: Sequence[sp.Expr],
        assignments: Sequence[Assignment],
        total: bool,
    ) -> None:
        model, names = recipe.model, names_for(recipe.model)
        body = Body(names, model.signs, [variable.symbol for variable in model.columns])
        for assignment in assignments:
            body.say(
                f"{names[assignment.parameter]} = ", body.sources(stable(assignment.value, model.signs))[0]
            )
        body.say("return ", tuple_of(body.sources(*(stable(expr, model.signs) for expr in exprs))))
        assigned = [assignment.parameter for assignment in assignments]
        needed = sp.Tuple(*exprs, *(assignment.value for assignment in assignments))
        asked = [
            parameter for parameter in model.parameters if parameter not in assigned and needed.has(parameter)
        ]
        header = (
            f"def formula(rows, {names.joined([*asked, *(variable.symbol for variable in model.known)])}):"
        )
        self._function = run("\n    ".join([header, *body.lines]))["formula"]
        self._estimator, self._total = estimator, total
        self._asked = [parameter.name for parameter in asked]

    def __call__(self, data: Any, /, *, weights: Any = None, values: Any = None, **named: Any) -> Any:
        spare = set(self._estimator.kernels.params) - set(self._asked)
        named = {
            key: value for key, value in {**(values or {}), **named}.items() if name_of(key) not in spare
        }
        with np.errstate(all="ignore"):
            rows, params, known = self._estimator.read(data, weights, named, self._asked)
            n = self._estimator.summarise(rows, known).n
            results = np.array(self._function(rows, *params, *known), float) * (n if self._total else 1)
        return results[0] if len(results) == 1 else results
