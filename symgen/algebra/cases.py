"""A function that is given case by case on the data, as a sum with one indicator for each case."""

from collections.abc import Collection, Mapping, Sequence

import sympy as sp

from symgen.algebra.averages import separate
from symgen.algebra.indexed import Holds
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Avg, Part, at, bottom_up, holds, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import collected

MAX_TABULATED = 3


def split_cases(expr: sp.Expr, parameters: Collection[sp.Expr], signs: Signs) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """The expression with indicators, and identities which say that each row falls in one case."""
    terms, identities, apart = [], {}, []
    for term in (_tabulated(term, parameters, signs) for term in sp.Add.make_args(expr)):
        tables, rest = sp.sift(sp.Mul.make_args(term), lambda f: _is_table(f, parameters), binary=True)
        if len(tables) != 1:
            terms.append(term)
            continue
        cases = _exclusive(tables[0], signs)
        # A term that every case has needs no indicator.
        shared = set.intersection(*(set(sp.Add.make_args(piece)) for piece, _ in cases))
        tested = sp.Tuple(*(condition for _, condition in cases)).free_symbols
        common = sp.Add(*(part for part in shared if not _is_statistic_of_others(part, tested, parameters)))
        terms += [sp.Mul(*rest, part) for part in sp.Add.make_args(split_cases(common, parameters, signs)[0])]
        for piece, condition in cases:
            if piece.is_infinite:
                terms.append(sp.Piecewise((piece, condition), (0, True)))
            else:
                inner, _ = split_cases(piece - sp.Add(*shared), parameters, signs)
                apart += [sp.Mul(*rest, Holds(condition), part) for part in shared - set(sp.Add.make_args(common))]
                terms += [sp.Mul(*rest, _only_where(condition, part)) for part in sp.Add.make_args(inner)]
        *fractions, last = (Avg(Holds(condition)) for piece, condition in cases if not piece.is_infinite)
        identities[last] = 1 - sp.Add(*fractions)
    total = collected(sp.Add(*terms), lambda f: not isinstance(f, Holds)) + sp.Add(*apart)
    return (total if identities else expr), identities


def with_cases_outside(formula: sp.Expr, data: Collection[sp.Expr]) -> sp.Expr:
    """One table, where the formula has several with the same tests of equality, which are not of the data."""
    tables = [node for node in sp.preorder_traversal(formula) if isinstance(node, sp.Piecewise)]
    tests, *others = {sp.Tuple(*(test for _, test in table.args)) for table in tables} or [sp.Tuple()]
    is_plain = all(isinstance(test, sp.Eq) or test == sp.true for test in tests) and not formula.has(Part)
    if len(tables) < 2 or others or holds(tests, data) or not is_plain:
        return formula

    def case(k: int) -> sp.Expr:
        return bottom_up(formula, lambda node: node.args[k].expr if isinstance(node, sp.Piecewise) else node)

    return sp.Piecewise(*((case(k), test) for k, test in enumerate(tests)))


def by_groups(expr: sp.Expr, covariates: Sequence[sp.Expr], parameters: Collection[sp.Expr], signs: Signs) -> sp.Expr:
    """One case for each value of a covariate that only tells the samples apart, however the formula uses it."""
    for group in (column for column in covariates if column.is_Symbol and expr.has(column)):
        points = signs.points(group)
        if not 1 < len(points) <= MAX_TABULATED or any(part.has(group) for part in expr.atoms(Part)):
            continue
        own = sp.Add(*(term for term in sp.Add.make_args(expr) if term.has(group)))
        pieces = [expand_logs(own.xreplace({group: point}), signs) for point in points]
        if sp.Tuple(*pieces).has(sp.nan, sp.zoo, sp.oo, -sp.oo):
            continue
        selects = not any(all(holds(piece, [p]) for p in parameters if holds(own, [p])) for piece in pieces)
        is_tested = any(condition.has(group) for table in expr.atoms(sp.Piecewise) for _, condition in table.args)
        if selects or is_tested or (len(covariates), len(points)) == (1, 2):
            cases = ((piece, sp.Eq(group, point)) for piece, point in zip(pieces, points, strict=True))
            return expr - own + sp.Piecewise(*cases)
    return expr


def over_groups(values: Mapping[tuple[sp.Expr, sp.Expr], sp.Expr]) -> sp.Expr:
    """One expression, from its value at each value of a covariate."""
    common = sp.Add(*set.intersection(*(set(sp.Add.make_args(value)) for value in values.values())))
    return common + sp.Add(*(Holds(sp.Eq(*case)) * (value - common) for case, value in values.items()))


def _is_statistic_of_others(term: sp.Expr, tested: set[sp.Expr], parameters: Collection[sp.Expr]) -> bool:
    """Such a term, as y log(rate), is split with the rest, so that each group has its own total of y."""
    return holds(term, parameters) and any(varies(symbol) for symbol in term.free_symbols - tested)


def _only_where(condition: sp.Basic, term: sp.Expr) -> sp.Expr:
    """x [x != 0] is just x."""
    is_idle = isinstance(condition, sp.Ne) and at(term, condition.lhs, condition.rhs) == 0
    return term if is_idle else Holds(condition) * term


def _tabulated(term: sp.Expr, parameters: Collection[sp.Expr], signs: Signs) -> sp.Expr:
    """A factor such as log(1 + theta x) cannot be parted into two, unless x takes only a few values."""
    tangled = [
        f for f in sp.Mul.make_args(term) if any(holds(value, parameters) for value in separate(f, parameters).values())
    ]
    columns = {symbol for factor in tangled for symbol in factor.free_symbols if varies(symbol)}
    if (
        len(columns) != 1
        or term.has(sp.Piecewise, Part)
        or not (points := signs.points(column := columns.pop()))
        or len(points) > MAX_TABULATED
    ):
        return term
    return sp.Piecewise(*((term.xreplace({column: point}), sp.Eq(column, point)) for point in points))


def _is_table(factor: sp.Expr, parameters: Collection[sp.Expr]) -> bool:
    if not (isinstance(factor, sp.Piecewise) and holds(factor, parameters)):
        return False
    conditions = sp.Tuple(*(condition for _, condition in factor.args))
    return varies(conditions) and not holds(conditions, parameters)


def _exclusive(table: sp.Piecewise, signs: Signs) -> list[tuple[sp.Expr, sp.Basic]]:
    """Each piece with the condition under which it, and no earlier piece, applies. Empty cases are left out."""
    symbols = set().union(*(condition.free_symbols for _, condition in table.args))
    if len(symbols) == 1 and (left := signs.points(symbol := symbols.pop())):
        cases = []
        for piece, condition in table.args:
            points, left = sp.sift(left, lambda point, c=condition: c.subs(symbol, point) == sp.true, binary=True)
            if len(points) > MAX_TABULATED:
                cases.append((piece, sp.Or(*(sp.Eq(symbol, point) for point in points))))
            else:
                cases += [(piece.xreplace({symbol: point}), sp.Eq(symbol, point)) for point in points]
        return cases
    earlier: list[sp.Basic] = []
    cases = []
    for piece, condition in table.args:
        apart = [other for other in earlier if not _are_distinct_points(condition, other)]
        cases.append((piece, sp.And(condition, *(sp.to_nnf(~other) for other in apart))))
        earlier.append(condition)
    return [(piece, condition) for piece, condition in cases if condition != sp.false]


def _are_distinct_points(first: sp.Basic, second: sp.Basic) -> bool:
    return all(isinstance(c, sp.Eq) and c.rhs.is_Number for c in (first, second)) and first.lhs == second.lhs
