"""Where a table of merged cells comes from: a family whose probabilities are sums, or a model that hides a label."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import Holds
from symgen.algebra.nodes import Avg
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.codegen.compiled import CompiledEstimator
from symgen.derive.incomplete.cases import by_name, symbol_for
from symgen.derive.incomplete.cell_steps import CellSheet
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.mle import mle
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.model.model import Variable, model_of
from symgen.model.nodes import few_values
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, say
from symgen.record.writer import Writer
from symgen.record.written import Ratio
from symgen.runtime.data.reading import read
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.errors import require
from symgen.runtime.names import by_declared_name, name_of
from symgen.verify.checker import Checker
from symgen.verify.family import check_density


def values_of(space: Space) -> list[sp.Expr]:
    return few_values(Space(space.low, space.high, False, False, space.step))


def _terms(chance: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum in which none is taken away. A bracket with a minus sign stays whole."""
    if chance.is_Add and not any(term.could_extract_minus_sign() for term in chance.args):
        return [
            part
            for term in sorted(chance.args, key=lambda own: (len(own.free_symbols), str(own)))
            for part in _terms(term)
        ]
    for factor in chance.args if chance.is_Mul else ():
        if (parts := _terms(factor))[1:]:
            return [own for part in parts for own in _terms(chance / factor * part)]
    return [chance]


def _parts(chance: sp.Expr, params: Sequence[Variable]) -> list[sp.Expr]:
    """Its terms. One that falls in a straight line is its value at the parameter's upper end, and the rest."""
    if len(terms := _terms(chance)) == 1 and len(held := [own for own in params if chance.has(own.symbol)]) == 1:
        slope, least = chance.diff(held[0].symbol), chance.xreplace({held[0].symbol: held[0].space.high})
        if slope.is_Number and slope < 0 and least.is_positive:
            return [least, chance - least]
    return terms


def cells_of_model(joint: Joint) -> dict[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """By observed value, each label's probability. None, unless the data are a function of the one latent label."""
    nodes, (latent, data) = joint.nodes.values(), (joint.having(role) for role in ("latent", "data"))
    is_plain = all(
        node.public.is_Symbol and node.sizes == (() if node.role == "params" else (joint.rows,)) for node in nodes
    )
    if not is_plain or len(latent) != 1 or len(data) != 1 or joint.having("given") or joint.is_chain:
        return {}
    symbols = {node.name: symbol_for(node) for node in nodes}
    table: dict[sp.Expr, dict[sp.Expr, sp.Expr]] = {x: {} for x in values_of(data[0].space)}
    for label in values_of(latent[0].space):
        chances = {}
        for x in table:
            values, chances[x] = symbols | {latent[0].name: label, data[0].name: x}, sp.S.One
            for own in joint.graph.draws:
                at = {name: by_name(value, values) for name, value in own.arguments.items()}
                density = own.family.density if own.family.density is not None else sp.exp(own.family.expression)
                chances[x] *= by_name(density, at | {name_of(*own.family.data): values[own.name]})
        if len(possible := [x for x, chance in chances.items() if chance != 0]) != 1:
            return {}
        table[possible[0]][label] = chances[possible[0]]
    return table if all(table.values()) and any(len(parts) > 1 for parts in table.values()) else {}


def counts_of(rows: Rows, space: Space) -> dict[sp.Expr, float]:
    """By value. A label's code counts from 0."""
    codes = np.array(values_of(space), float) - space.categorical

    def counted(block: Block) -> np.ndarray:
        matches = np.ravel(block.columns[0])[:, None] == codes
        require(
            matches.any(axis=1).all(), f"The data must lie in {space}. Pass the cells, with their counts as weights=."
        )
        return matches.sum(axis=0) if block.weights is None else block.weights @ matches

    return dict(zip(values_of(space), map(float, rows.reduce(counted, np.add)), strict=True))


class MergedEm(DerivationOfResults):
    def __init__(self, family: Family) -> None:
        model = model_of(family)
        write, checker, (x, *others) = Writer(model), Checker(model), model.data
        remedy = "Declare the hidden variable in an sg.Model, or use sg.mixture or sg.censored."
        is_plain = not (others or model.given or model.known) and all(v.public.is_Symbol for v in model.variables)
        require(
            is_plain and values_of(x.space) and family.density is not None,
            f"EM of a Family is for the probabilities of a few cells, in parameters that are single numbers. {remedy}",
        )
        check_density(checker)
        symbols = {v.name: v.symbol for v in model.params}
        table = {
            value: _parts(by_name(family.density, symbols | {x.name: value}), model.params)
            for value in values_of(x.space)
        }
        require(
            any(parts[1:] for parts in table.values()), "No cell's probability is a sum, so none is split. Use sg.mle."
        )
        signs = Signs({v.symbol: v.space for v in model.params})
        excesses = [own.excess for own in model.constraints]
        self._sheet = sheet = CellSheet(write, write.ell, write.row(x.symbol), table, signs, model.parameters, excesses)
        require(sheet.groups, "Splitting the cells at their plus signs leaves no closed M-step. Use sg.mle.")
        steps = sheet.steps(lambda value, point: checker.log_density({**point, x.name: int(value)}))
        self.results = results = Results(write)
        means = {count: Avg(Holds(sp.Eq(x.symbol, value))) for value, count in sheet.counts.items()} | {
            write.n: sp.S.One
        }
        for parameter, update in sheet.updates.items():
            value = update.replace(Ratio, lambda above, below: above / below).xreplace(sheet.expected).xreplace(means)
            prompt = say("the update of {}", write.plain(parameter))
            results.line(Result(f"update:{parameter.name}", prompt, write.hat(parameter), value, lambda _: None))
        super().__init__(write, "expectation-maximisation", (*model_steps(write), *steps))

    @cached_property
    def _estimator(self) -> CompiledEstimator:
        return mle(self.family).compile()

    def compile(self) -> CompiledEstimator:
        """It goes straight to EM's fixed point. `lambdify("update:theta")` takes one step."""
        return self._estimator

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        kernels = self.results.estimator.kernels
        sample = read(kernels, data, arguments.get("weights"), values, (), arguments.get("categories"))
        counts = counts_of(sample.rows, self._write.model.data[0].space)
        return [*self._sheet.with_data(counts, by_declared_name(kernels.layouts, arguments.get("start")))]
