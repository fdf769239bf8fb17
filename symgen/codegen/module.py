"""The source of a family's kernels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.spaces import Space
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.estimate import EstimateWriter
from symgen.codegen.printer import Names, Printer
from symgen.codegen.ranges import range_source, widest, with_moving_ends_closed
from symgen.codegen.stable import stable
from symgen.model.model import Model, Variable
from symgen.model.recipe import Recipe


@dataclass(frozen=True)
class Function:
    name: str
    arguments: str
    purpose: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Module:
    """What the templates are filled with."""

    title: str
    functions: Sequence[Function]
    settings: dict[str, object]
    """The fields of Kernels that are not functions."""


def names_for(model: Model) -> Names:
    """The user's variables get the first choice of names."""
    names = Names()
    names.joined(variable.symbol for variable in model.variables)
    return names


def module_of(recipe: Recipe, title: str) -> Module:
    model = recipe.model
    names = names_for(model)

    def arguments(*groups: Sequence[Variable]) -> str:
        return names.joined(variable.symbol for group in groups for variable in group)

    def ranges(spaces: Sequence[Space]) -> list[str]:
        return [
            f"return {tuple_of([range_source(space, Printer(names).doprint) for space in spaces]) or '()'}"
        ]

    def returning(*exprs: sp.Expr, as_tuple: bool) -> list[str]:
        body = Body(names, model.signs, [])
        sources = body.sources(*exprs)
        body.say("return ", (tuple_of(sources) or "()") if as_tuple else sources[0])
        return body.lines

    constants, everything = model.params + model.known, arguments(model.columns, model.params, model.known)
    log_density = stable(model.log_density, model.signs)
    scores = [derivative(log_density, parameter) for parameter in model.parameters]
    estimate = EstimateWriter(recipe, names)
    inputs = ", ".join(
        filter(
            None, ["rows", arguments(model.known), *["*"] * bool(estimate.statistics), *estimate.statistics]
        )
    )
    functions = [
        Function(
            "derived_log_density",
            everything,
            "The log-density of each row.",
            returning(log_density, as_tuple=False),
        ),
        Function(
            "derived_score",
            everything,
            "Its derivative in each parameter.",
            returning(*scores, as_tuple=True),
        ),
        Function(
            "derived_summaries",
            arguments(model.known),
            "What one pass over the data gathers.",
            ["return {", *(f"    {entry}" for entry in estimate.summaries()), "}"],
        ),
        Function(
            "derived_estimate",
            inputs,
            "The estimates, and the mean log-density at them.",
            estimate.body.lines,
        ),
        Function(
            "derived_spaces",
            arguments(constants),
            "Where each argument may lie.",
            ranges([v.space for v in constants]),
        ),
        Function(
            "derived_support",
            everything,
            "Where each column may lie.",
            ranges([with_moving_ends_closed(model, v.space) for v in model.columns]),
        ),
        Function(
            "derived_widest_support",
            arguments(model.columns, model.known),
            "Where each column may lie, for some parameters.",
            ranges([widest(model, v.space) for v in model.columns]),
        ),
    ]
    roles = {
        role: tuple(variable.name for variable in getattr(model, role))
        for role in ("data", "given", "params", "known")
    }
    fingerprint = hashlib.sha256(repr((functions, roles)).encode()).hexdigest()[:16]
    return Module(
        title,
        functions,
        {"title": title, "fingerprint": fingerprint, **roles, "needs_rows": estimate.body.uses_rows},
    )
