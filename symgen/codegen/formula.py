"""Any expression in means over the rows, as a NumPy function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import holds
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.bundle import run
from symgen.codegen.module import names_for
from symgen.codegen.stable import stable
from symgen.model.model import FamilyModel, Variable
from symgen.record.recipe import Assignment
from symgen.runtime.data.alignment import aligned
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.names import by_declared_name
from symgen.verify.checker import Checker
from symgen.verify.compiled import check_formula


def compile_formula(
    model: FamilyModel,
    exprs: Sequence[sp.Expr],
    arguments: Sequence[sp.Expr],
    assignments: Sequence[Assignment] = (),
    axes: Sequence[Any] = (),
    columns: Sequence[Variable] | None = None,
) -> Callable[..., Sequence[Any]]:
    """From the rows and the arguments to the value of each expression. The rows hold `columns`, or else all."""
    names, columns = names_for(model), model.columns if columns is None else columns
    body = Body(names, model.signs, [variable.symbol for variable in columns])
    for assignment in assignments:
        body.assign(assignment.parameter, stable(assignment.value, model.signs))
    body.say("return ", tuple_of(body.sources(*(stable(expr, model.signs) for expr in exprs), axes=axes)))
    function = run("\n    ".join([f"def formula(rows, {names.joined(arguments)}):", *body.lines]))["formula"]
    check_formula(Checker(model), function, columns, arguments, assignments, zip_longest(exprs, axes))
    return function


class FormulaFunction:
    """Parameters that `assignments` cover are estimated from the data; the caller gives the others.

    `multipliers` are further arguments. The caller gives them for the whole sample, as the sheet has them.
    """

    def __init__(
        self,
        model: FamilyModel,
        estimator: Estimator,
        exprs: Sequence[sp.Expr],
        assignments: Sequence[Assignment] = (),
        multipliers: Sequence[sp.Expr] = (),
        axes: Sequence[Any] = (),
    ) -> None:
        assigned, needed = [a.parameter for a in assignments], sp.Tuple(*exprs, *(a.value for a in assignments))
        asked = [
            parameter for parameter in model.parameters if parameter not in assigned and holds(needed, [parameter])
        ]
        arguments = [*asked, *multipliers, *(v.symbol for v in model.known + model.sizes)]
        self._function, self._estimator = compile_formula(model, exprs, arguments, assignments, axes), estimator
        self._asked = [parameter.name for parameter in asked]
        self._multipliers = {own.name: [str(index.size) for index in free_indices(own)] for own in multipliers}

    @np.errstate(all="ignore")
    def means(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Any = None, **named: Any
    ) -> tuple[Sequence[Any], float]:
        """The values, and the number of rows."""
        kernels = self._estimator.kernels
        named = by_declared_name(kernels.layouts, values, named)
        if missing := [name for name in self._multipliers if name not in named]:
            raise SymgenError(
                f"No value was given for the multiplier {missing[0]}. Pass values={{{missing[0]!r}: ...}}."
            )
        stated = {name: named.pop(name) for name in self._multipliers}
        wanted = {name: value for name, value in named.items() if name in self._asked or name not in kernels.params}
        # A formula has a value off the constraints too.
        sample = read(replace(kernels, parameter_constraints=None), data, weights, wanted, self._asked, categories)
        multipliers = [aligned(stated[name], name, sample.axes.wanted(own)) for name, own in self._multipliers.items()]
        n = self._estimator.summarise(sample).n
        return self._function(sample.rows, *sample.params, *(value / n for value in multipliers), *sample.constants), n

    def total(self, data: Any, /, **values: Any) -> Any:
        """n times the one expression."""
        (value,), n = self.means(data, **values)
        return n * value
