"""Derivatives. SymPy supplies those of named functions; the chain rule through sums and means is ours."""

from collections.abc import Callable

import sympy as sp
from sympy.core.function import ArgumentIndexError
from sympy.core.symbol import Str

from symgen.algebra.indexed import Across, Delta, Entry, Over, Switch, over
from symgen.algebra.matrices import Det, Inv, Mat, Tp, Tr, inverse, is_matrix, normal, product, trace, transpose, word
from symgen.algebra.nodes import Avg, OpaqueDerivative, Statistic, holds, mean_of, symbol_of, varies
from symgen.runtime.errors import SymgenError

STEPS = (Switch, sp.sign, sp.floor, sp.ceiling, sp.Heaviside)


def derivative(expr: sp.Expr, variable: sp.Expr) -> sp.Expr:
    """In a symbol or an array's entry, wherever it exists: kinks and jumps are the caller's concern."""
    if not holds(expr, [variable]):
        return sp.S.Zero
    if isinstance(expr, Entry):
        same = expr.symbol == symbol_of(variable) and isinstance(variable, Entry)
        return sp.Mul(*map(Delta, expr.indices, variable.indices)) if same else sp.S.Zero
    if expr == variable:
        return sp.S.One
    return chain_rule(expr, lambda part: derivative(part, variable))


def differential(expr: sp.Expr, variable: Mat, change: sp.Expr) -> sp.Expr:
    """The part of the expression's change that is linear in a change of the matrix."""
    if not holds(expr, [variable]):
        return sp.S.Zero
    return change if expr == variable else chain_rule(expr, lambda part: differential(part, variable, change))


def _matrix_rule(expr: sp.Expr, inner: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    if expr.is_Pow:
        factors = word(expr)[1]
        return sp.Add(*(product(*factors[:k], inner(expr.base), *factors[k + 1 :]) for k in range(len(factors))))
    change = inner(expr.args[0])
    if isinstance(expr, Tp):
        return transpose(change)
    if isinstance(expr, Inv):
        return product(sp.S.NegativeOne, expr, change, expr)
    return trace(normal(change)) if isinstance(expr, Tr) else expr * trace(normal(inverse(expr.args[0]) * change))


def chain_rule(expr: sp.Expr, inner: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """The change in a compound expression, given the change in each of its parts."""
    args = expr.args
    if expr.is_Add:
        return _with_deltas_outside(sp.Add(*map(inner, args)))
    if expr.is_Mul:
        return sp.Add(*(sp.Mul(*args[:k], *_unspread(inner(arg)), *args[k + 1 :]) for k, arg in enumerate(args)))
    if isinstance(expr, Tp | Inv | Tr | Det) or (expr.is_Pow and is_matrix(expr)):
        return _matrix_rule(expr, inner)
    if isinstance(expr, Over):
        body, index = expr.opened()
        return over(inner(body), index)
    if isinstance(expr, Across):
        body, index = expr.opened()
        return expr * over(inner(body) / body, index)
    if expr.is_Pow:
        base, power = args
        lowered = base ** (power - 1) if power.is_number or (base.is_Add and varies(base)) else expr / base
        in_power = inner(power)
        return sp.Mul(power, lowered, inner(base)) + (expr * sp.log(base) * in_power if in_power != 0 else 0)
    if isinstance(expr, Avg):
        terms = sp.Add.make_args(change := inner(expr.body))
        if change.has(Delta):
            return sp.Add(*(_mean_without_deltas(term) for term in terms))
        scale, change = _unspread(change)
        return scale * mean_of(change)
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((inner(piece), condition) for piece, condition in args))
    if isinstance(expr, sp.Max | sp.Min):
        return inner(expr.rewrite(sp.Piecewise, deep=False))
    if isinstance(expr, sp.log) and isinstance(args[0], sp.cosh):
        return sp.tanh(args[0].args[0]) * inner(args[0].args[0])
    if isinstance(expr, sp.Abs):
        return sp.sign(args[0]) * inner(args[0])
    if isinstance(expr, STEPS):
        return sp.S.Zero
    if isinstance(expr, Statistic) or not isinstance(expr, sp.Function | OpaqueDerivative):
        raise SymgenError(
            f"symgen cannot differentiate {expr}. Write the density without {type(expr).__name__}, "
            "or fix the parameters inside it."
        )
    changes = [inner(arg) for arg in (args[2:] if isinstance(expr, OpaqueDerivative) else args)]
    return sp.Add(*(_partial(expr, k) * change for k, change in enumerate(changes) if change != 0))


def _with_deltas_outside(total: sp.Expr) -> sp.Expr:
    """A delta that every term of a row's bracket has goes in front of it, where a sum can contract it."""
    if not (total.is_Add and varies(total)):
        return total
    shared = set.intersection(*(set(sp.Mul.make_args(term)) for term in total.args))
    deltas = [factor for factor in shared if isinstance(factor, Delta) and not varies(factor)]
    rest = (sp.Mul(*(factor for factor in sp.Mul.make_args(term) if factor not in deltas)) for term in total.args)
    return sp.Mul(*deltas, sp.Add(*rest)) if deltas else total


def _mean_without_deltas(term: sp.Expr) -> sp.Expr:
    """A delta between two indices goes outside, where a sum can contract it."""
    deltas, rest = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, Delta) and not varies(f), binary=True)
    scale, row = _unspread(sp.Mul(*rest))
    return sp.Mul(scale, *deltas, mean_of(row))


def _unspread(change: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """SymPy spreads a number over a bracket, so 2 (x - mu) comes as 2 x - 2 mu."""
    if not change.is_Add or not change.is_commutative:
        return sp.S.One, change
    content, bracket = change.primitive()
    rows = [term for term in bracket.args if varies(term)]
    return (-content, -bracket) if rows and all(t.could_extract_minus_sign() for t in rows) else (content, bracket)


def _partial(call: sp.Expr, position: int) -> sp.Expr:
    if isinstance(call, OpaqueDerivative):
        name, orders, *args = call.args
    else:
        try:
            known = call.fdiff(position + 1)
            if not known.has(sp.Derivative, sp.Subs, sp.meijerg):
                return known
        except ArgumentIndexError:
            pass
        name, orders, args = Str(type(call).__name__), [0] * len(call.args), list(call.args)
    return OpaqueDerivative(name, sp.Tuple(*(order + int(k == position) for k, order in enumerate(orders))), *args)
