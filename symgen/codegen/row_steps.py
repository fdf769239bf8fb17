"""Online steps as a loop on plain numbers, where each vector of parameters enters by its inner product with a row."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.indexed import Entry, Index, Over
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import indices_of
from symgen.codegen.printer import Names
from symgen.codegen.tensors import Scope
from symgen.solve.risk.programme import Programme


def row_steps_source(programme: Programme, names: Names, steps: Sequence[sp.Expr], function: str) -> str | None:
    """None unless each vector's step is a multiple of the row plus a multiple of itself."""
    row, params, joint = programme.row, list(programme.params), programme.joint
    vectors = {symbol_of(own): own for own in params if indices_of(own)}
    columns: dict[sp.Symbol, sp.Symbol] = {}
    partners, plain, lines, moves, tests = dict[sp.Symbol, sp.Symbol](), dict[sp.Expr, sp.Expr](), [], [], []

    def in_row(entry: Entry) -> sp.Symbol:
        return columns.setdefault(entry.symbol, sp.Dummy(f"{entry.symbol.name}_row"))

    for product in sorted(sp.Tuple(*steps).atoms(Over), key=sp.default_sort_key):
        body, index = product.opened()
        factors = {own.indices: own for own in sp.Mul.make_args(body) if type(own) is Entry}
        vector, column = factors.get((index,)), factors.get((row, index))
        if vector is None or column is None or body != vector * column or vector.symbol not in vectors:
            return None
        partners[vector.symbol], plain[product] = column.symbol, sp.Dummy("inner", real=True)
        lines.append(f"{names[plain[product]]} = blas_dot({names[in_row(column)]}, {names[vector]})")
    plain |= {own: in_row(own) for own in sp.Tuple(*steps).atoms(Entry) if own.indices == (row,)}
    scope, rate = Scope(names, joint.signs, joint.rows, False, set(), lambda _, source, __: source), names.fresh("rate")
    slopes_named: dict[sp.Expr, str] = {}

    def named(slope: sp.Expr) -> str:
        if slope not in slopes_named:
            slopes_named[slope] = names.fresh("slope")
            lines.append(f"{slopes_named[slope]} = {scope.array(slope, ())}")
        return slopes_named[slope]

    for param, step in sorted(zip(params, steps, strict=True), key=lambda pair: len(indices_of(pair[0]))):
        step, name, symbol = step.xreplace(plain), names[param], symbol_of(param)
        slopes = [step]
        if symbol in partners:
            parts = {Entry(partners[symbol], row, *param.indices): sp.Dummy(), param: sp.Dummy()}
            step = step.xreplace(parts)
            slopes = [step.xreplace(_only(parts, other)) for other in parts]
            if sp.expand(step - sum(map(sp.Mul, slopes, parts.values()))) != 0:
                return None
        if symbol in vectors.keys() - partners or any(slope.has(Entry, Index) for slope in slopes):
            return None
        if symbol not in partners:
            tests.append(named(step))
            moves.append(f"{name} -= {rate}*{named(step)}")
            continue
        for slope, direction in zip(slopes[::-1], (name, names[columns[partners[symbol]]]), strict=True):
            if slope != 0:
                if named(slope) not in tests:
                    tests.append(f"({named(slope)} and blas_dot({direction}, {direction}))")
                moves.append(f"blas_axpy({direction}, {name}, len({name}), -{rate}*{named(slope)})")
    inputs = (scope.read | set(columns)) - {*columns.values(), *plain.values(), *map(symbol_of, params)}
    count, results = names.fresh("updates"), names.joined(params)
    arguments = ", ".join([rate, results, *sorted(names[symbol] for symbol in inputs)])
    body = [
        '"""A step for each row in turn. It returns how many moved the parameters, and those."""',
        f"{count} = 0",
        f"for {names.joined(columns.values())}, in zip_rows({names.joined(columns)}):",
        *(f"    {line}" for line in lines),
        f"    if {' or '.join(tests)}:",
        *(f"        {line}" for line in [*moves, f"{count} += 1"]),
        f"return {count}, {results}",
    ]
    return "\n    ".join([f"def {function}({arguments}):", *body]) if tests and columns else None


def _only(parts: dict[sp.Expr, sp.Dummy], kept: sp.Expr) -> dict[sp.Dummy, sp.Expr]:
    return {dummy: sp.Integer(part == kept) for part, dummy in parts.items()}
