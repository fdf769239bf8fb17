"""The source of the divergence and the entropy."""

from dataclasses import replace

import sympy as sp

from symgen.codegen.body import Body
from symgen.codegen.module import Function, Module, density_module, names_for
from symgen.codegen.stable import stable
from symgen.model.model import FamilyModel


def divergence_module(
    model: FamilyModel, both: FamilyModel, divergence: sp.Expr | None, entropy: sp.Expr | None
) -> Module:
    """What has no closed form is left to the runtime's quadrature."""
    module = density_module(model, model.family.name or "The family")
    wanted = (("divergence", both, divergence, "KL(p, q)."), ("entropy", model, entropy, "The mean of -log p."))
    functions = [_function(*parts) for parts in wanted if parts[2] is not None]
    return replace(module, functions=[*functions, *module.functions], kind="DivergenceKernels")


def _function(name: str, model: FamilyModel, expr: sp.Expr, purpose: str) -> Function:
    names = names_for(model)
    body = Body(names, model.signs, [variable.symbol for variable in model.given])
    body.say("return ", body.sources(stable(expr, model.signs))[0])
    arguments = names.joined(v.symbol for v in model.given + model.params + model.known + model.sizes)
    return Function(name, arguments, purpose, body.lines)
