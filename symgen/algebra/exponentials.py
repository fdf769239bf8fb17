"""From a sum of logarithms back to the product that a reader expects."""

import sympy as sp

from symgen.algebra.indexed import Across, Over, bind, fresh_index
from symgen.algebra.logs import gather_logs, is_log
from symgen.algebra.tidy import multiplied_out, shortest


def exponentiated(logarithm: sp.Expr) -> sp.Expr:
    """Powers for the logarithms, one product for all the sums over an axis, and one exponential for the rest."""
    factors, exponent = [], sp.S.Zero
    bodies: dict[sp.Expr, sp.Expr] = {}
    indices: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(gather_logs(_spread(logarithm))):
        logs, others = sp.sift(sp.Mul.make_args(term), is_log, binary=True)
        sums = [factor for factor in others if isinstance(factor, Over)]
        if len(logs) == 1:
            base = logs[0].args[0] if isinstance(logs[0], sp.log) else sp.gamma(logs[0].args[0], evaluate=False)
            factors.append(base ** shortest(sp.Mul(*others), multiplied_out(sp.Mul(*others))))
        elif len(sums) == 1 and not logs and (sums[0].has(sp.log, sp.loggamma) or term.as_coeff_Mul()[1] == sums[0]):
            size = sums[0].index.size
            index = indices.setdefault(size, fresh_index(size))
            bodies[size] = bodies.get(size, 0) + term / sums[0] * sums[0].body.xreplace({sums[0].index: index})
        else:
            exponent += term
    for size, body in bodies.items():
        above, below = sp.fraction(each := exponentiated(body))
        factors.append(1 / bind(Across, below, indices[size]) if above == 1 else bind(Across, each, indices[size]))
    return sp.Mul(*factors, sp.exp(exponent))


def _spread(expr: sp.Expr) -> sp.Expr:
    """With each bracket of logarithms opened."""
    terms = []
    for term in sp.Add.make_args(expr):
        brackets = [f for f in sp.Mul.make_args(term) if f.is_Add and any(map(_has_log_factor, f.args))]
        terms += [_spread(term / brackets[0] * part) for part in brackets[0].args] if len(brackets) == 1 else [term]
    return sp.Add(*terms)


def _has_log_factor(term: sp.Expr) -> bool:
    return any(map(is_log, sp.Mul.make_args(term)))
