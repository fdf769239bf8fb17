"""Refuse an objective that jumps as a parameter moves: a maximum may lie there, and no derivative knows of it."""

from itertools import product

import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Statistic, at, holds, varies
from symgen.algebra.plain import plain
from symgen.algebra.roots import invert
from symgen.algebra.simplifying import simplified
from symgen.model.model import FamilyModel
from symgen.runtime.errors import SymgenError


def refuse_staircases(model: FamilyModel) -> None:
    for node in model.log_density.atoms(sp.floor, sp.ceiling, sp.Mod, sp.frac):
        if holds(node, model.parameters):
            raise SymgenError(
                f"The density holds {node}, which jumps without end as the parameters move, so no derivative "
                "leads to the maximum. Fix the parameters inside it."
            )


def refuse_jumps(objective: sp.Expr, model: FamilyModel) -> None:
    """Those at a fixed place. One that the data place is searched for."""
    switches = sorted(objective.atoms(sp.Le, sp.Lt, sp.Ge, sp.Gt, sp.sign, sp.Heaviside), key=sp.default_sort_key)
    for switch, parameter in product(switches, (v.symbol for v in model.params if not v.space.discrete)):
        if varies(switch) or switch.has(Statistic) or not (parameter.is_Symbol and holds(switch, [parameter])):
            continue
        margin = switch.lhs - switch.rhs if switch.is_Relational else switch.args[0]
        states = (sp.true, sp.false) if switch.is_Relational else (switch.func(1), switch.func(-1))
        step = objective.xreplace({switch: states[0]}) - objective.xreplace({switch: states[1]})
        point = invert(margin, sp.S.Zero, parameter, model.signs)
        if point is None or simplified(expand_logs(at(step, parameter, point), model.signs), model.signs) != 0:
            raise SymgenError(
                f"The formula jumps where {plain(margin)} = 0, and symgen cannot maximise across a jump in a "
                f"parameter. Give {parameter} one piece at a time as its space, or make the pieces meet."
            )
