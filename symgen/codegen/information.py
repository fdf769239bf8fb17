"""The source of the scores and the information."""

from dataclasses import replace

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.indexed import looked_up
from symgen.algebra.matrices import Mat
from symgen.algebra.matrix_calculus import gradient
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.module import Function, Module, names_for
from symgen.codegen.stable import stable
from symgen.solve.information.form import Information, along, axes_of, change_in, changed


def with_information(module: Module, information: Information, irregular: str) -> Module:
    model, names = information.model, names_for(information.model)
    columns, given = ([variable.symbol for variable in role] for role in (model.columns, model.given))
    constants = [variable.symbol for variable in model.params + model.known + model.sizes]
    with_change = names.joined([*constants, *(change_in(variable, 1) for variable in model.params)])
    axes = [axes_of(variable, 0) for variable in model.params]

    def function(name: str, arguments: str, purpose: str, rows: list[sp.Expr], *exprs: sp.Expr) -> Function:
        body = Body(names, model.signs, rows)
        body.say("return ", tuple_of(body.sources(*exprs, axes=axes if name != "constraint_changes" else ())))
        return Function(name, arguments, purpose, body.lines)

    log_density = looked_up(stable(model.log_density, model.signs))
    scores = [gradient(log_density, parameter) for parameter in model.parameters]
    functions = [function("scores", names.joined(columns + constants), "The scores of each row.", columns, *scores)]
    if information.is_closed:
        products = []
        for first in model.params:
            terms = (along(information.means[first, second].closed, second, 1) for second in model.params)
            total = average(stable(sp.Add(*terms), model.signs))
            products.append(reaverage(gradient(total, change_in(first, 0))) if isinstance(first.symbol, Mat) else total)
        purpose = "The information of one observation, times a change of the parameters."
        functions.append(function("information", ("rows, " if given else "") + with_change, purpose, given, *products))
    if model.constraints:
        moved = [sp.Add(*(along(changed(c.excess, v, 1), v, 1) for v in model.params)) for c in model.constraints]
        functions.append(function("constraint_changes", with_change, "What it does to each constraint.", [], *moved))
    settings = module.settings | ({"irregular": irregular} if irregular else {})
    return replace(module, functions=[*module.functions, *functions], settings=settings, kind="InformationKernels")
