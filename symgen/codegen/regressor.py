"""The source of a regressor's kernels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Holds, looked_up
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.nodes import holds, varies
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.bundle import kernel_source
from symgen.codegen.module import Function, Module, density_module, names_for
from symgen.codegen.stable import stable
from symgen.model.model import Variable
from symgen.solve.integrate.conditional.best_predictor import BestPredictor

_MOST_CENTRES = 6


def regressor_source(found: BestPredictor, title: str, settings: Mapping[str, object], joint: str | None) -> str:
    """`joint` is the source of the kernels that fit the joint."""
    writer = _RegressorWriter(found)
    # Only the spaces and the layouts are taken from it, and the indicators say how labels are numbered.
    frame = density_module(replace(writer.model, log_density=sp.Add(*found.model.log_density.atoms(Holds))), title)
    functions = [*writer.functions(), *(f for f in frame.functions if f.name not in ("log_density", "gradient"))]
    if joint:
        functions.append(Function("joint", "", "The kernels that fit the joint.", ["return derived_joint_kernels()"]))
    own = {"observed": tuple(v.name for v in found.partition.model.data), "cut": found.partition.cut}
    fields = frame.settings | {"gradient": None} | {name: value for name, value in {**own, **settings}.items() if value}
    source = kernel_source(Module(functions, fields, "RegressorKernels"))
    if not joint:
        return source
    defined = "|".join(re.findall(r"^def derived_(\w+)", joint, re.MULTILINE))
    return f"{source}\n\n" + re.sub(rf"\bderived_({defined})\b", r"derived_joint_\1", joint)


class _RegressorWriter:
    def __init__(self, found: BestPredictor) -> None:
        self._found, self._meanings = found, found.partition.meanings
        self._names = names_for(found.model)
        self.model = replace(found.model, known=tuple(v for v in found.model.known if v.symbol not in self._meanings))

    def functions(self) -> list[Function]:
        found, model = self._found, self.model
        formulas = []
        if found.moments and not found.moments.cancels:
            formulas = [
                ("conditional_mean", "The mean of the target, given the rest.", _where(found.mean, sp.nan)),
                ("conditional_variance", "Its variance.", _where(found.variance, sp.oo)),
                ("log_marginal", "The log-density of the rest.", found.moments.log_total),
            ]
        functions = [self._function(name, model.given, purpose, e) for name, purpose, e in formulas if e is not None]
        if (risk := _where(found.risk, sp.oo)) is not None and not varies(risk):
            functions.append(self._function("least_risk", (), "The mean square error of the conditional mean.", risk))
        for name, variable, columns in (("centres", found.target, model.given), ("rest_centres", found.rest[0], ())):
            others = [column.symbol for column in model.columns if column not in columns]
            if centres := [point for point in _centres(model.log_density, variable) if not holds(point, others)]:
                body = self._body(sp.Tuple(*centres))
                body.say("return ", tuple_of(body.sources(*centres)))
                purpose = f"Where a term may have a narrow peak in {variable.name}."
                functions.append(Function(name, self._arguments(columns), purpose, body.lines))
        if complements := list(self._meanings) + self._precision():
            body = self._body(sp.Tuple(*complements))
            body.say("return ", tuple_of(body.sources(*complements)))
            functions.append(Function("complements", self._arguments(()), "These must be definite.", body.lines))
        return [*functions, self._function("log_density", model.columns, "That of the joint.", model.log_density)]

    def _precision(self) -> list[sp.Expr]:
        """Of the rest, where it is a difference that the parameters' own spaces do not keep definite."""
        marginal = self._found.marginal_precision
        return [marginal] if marginal is not None and marginal.is_Add and not varies(marginal) else []

    def _function(self, name: str, columns: Sequence[Variable], purpose: str, expr: sp.Expr) -> Function:
        body = self._body(expr)
        body.say("return ", body.sources(looked_up(stable(expr, self.model.signs)))[0])
        return Function(name, self._arguments(columns), purpose, body.lines)

    def _body(self, expr: sp.Basic) -> Body:
        """With the Schur complements that the expression needs."""
        body = Body(self._names, self.model.signs, [variable.symbol for variable in self.model.columns])
        for symbol, meaning in self._meanings.items():
            if holds(expr, [symbol]):
                body.assign(symbol, meaning)
        return body

    def _arguments(self, columns: Sequence[Variable]) -> str:
        model = self.model
        return self._names.joined(v.symbol for v in (*columns, *model.params, *model.known, *model.sizes))


def _centres(log_density: sp.Expr, variable: Variable) -> list[sp.Expr]:
    """The zeros of the brackets inside a sum under a logarithm, where they are linear in the variable or its log."""
    if not (y := variable.symbol).is_Symbol or variable.space.discrete:
        return []
    sums = [log.args[0] for log in log_density.atoms(sp.log) if log.args[0].is_Add]
    brackets = {part for total in sums for term in total.args for part in term.atoms(sp.Add, sp.Symbol) if part.has(y)}
    brackets |= {test.lhs - test.rhs for test in log_density.atoms(sp.Rel) if test.has(y)}
    u, found = sp.Dummy(real=True), set()
    for bracket, (inner, point) in product(brackets, ((y, u), (sp.log(y), sp.exp(u)))):
        linear = bracket.xreplace({inner: u})
        if linear.has(u) and not linear.has(y) and not (grad := derivative(linear, u)).has(u) and grad != 0:
            found.add(point.xreplace({u: -linear.xreplace({u: sp.S.Zero}) / grad}))
    return sorted(found, key=sp.default_sort_key)[:_MOST_CENTRES]


def _where(result: ClosedForm | None, otherwise: sp.Expr) -> sp.Expr | None:
    """The value where its integral converges."""
    if result is None or not result.margins:
        return result and result.value
    return sp.Piecewise((result.value, sp.And(*(margin.value > 0 for margin in result.margins))), (otherwise, True))
