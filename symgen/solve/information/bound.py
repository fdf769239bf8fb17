"""The inverse of the information, on the changes that the constraints allow."""

from dataclasses import dataclass, field
from itertools import product as pairs_of

import sympy as sp
from sympy.utilities.iterables import connected_components

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Delta, free_indices, fresh_index, over
from symgen.algebra.matrices import Mat, inverse, is_column, product, shape_of, trace
from symgen.algebra.matrix_calculus import LinearTerm, NotLinear, gradient, linear_terms
from symgen.algebra.nodes import Avg, bottom_up, holds, size
from symgen.algebra.roots import falling_root, kernel
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import Variable
from symgen.solve.information.form import Information, Pair, axes_of, change_in

MAX_INVERTED = 5
MAX_SIZE = 400


@dataclass
class Bound:
    """n times the least covariance of unbiased estimators, for the parameters for which it has a closed form."""

    signs: Signs
    entries: dict[Pair, sp.Expr] = field(default_factory=dict)
    """For numbers and typical entries."""
    factors: dict[Variable, LinearTerm] = field(default_factory=dict)
    """For a matrix: the covariance is left (x) right. For a vector it is left."""

    def variance(self, variable: Variable) -> sp.Expr | None:
        """Of a number or a typical entry, or the covariance matrix of a vector."""
        if variable in self.factors:
            return self.factors[variable].left if is_column(variable.symbol) else None
        same = dict(zip(axes_of(variable, 1), axes_of(variable, 0), strict=True))
        found = self.entries.get((variable, variable))
        return None if found is None else simplified(found.xreplace(same), self.signs)


def matrix_terms(form: sp.Expr, first: Variable, second: Variable) -> list[LinearTerm] | None:
    """For two matrices: the terms left * E * right by which the block acts on a change E of the second."""
    try:
        terms = linear_terms(gradient(form, change_in(first, 0)), change_in(second, 1)) if form != 0 else []
    except NotLinear:
        return None
    if any(term.transposed for term in terms):
        return None
    return [_scalar_first(term) for term in terms]


def _scalar_first(term: LinearTerm) -> LinearTerm:
    if shape_of(term.right) != (1, 1):
        return term
    scale = trace(term.right)
    return LinearTerm(sp.Add(*(product(scale, part) for part in sp.Add.make_args(term.left))), term.right / scale)


def bound_of(information: Information) -> Bound:
    model, bound = information.model, Bound(information.model.signs)
    params = list(model.params) if information.regular else []
    links = [
        (j, k)
        for (j, a), (k, b) in pairs_of(enumerate(params), repeat=2)
        if information.means[a, b].closed != 0
        or information.means[a, b].open != 0
        or any({a.symbol, b.symbol} <= set(c.variables) for c in model.constraints)
    ]
    for component in connected_components((range(len(params)), links)):
        group = [params[k] for k in sorted(component)]
        if any(information.means[pair].open != 0 for pair in pairs_of(group, repeat=2)):
            continue
        blocks = {pair: information.over_rows(*pair) for pair in pairs_of(group, repeat=2)}
        excesses = [c.excess for c in model.constraints if holds(c.excess, [v.symbol for v in group])]
        if not any(isinstance(variable.symbol, Mat) for variable in group):
            bound.entries |= _of_entries(information, group, blocks, excesses)
        elif len(group) == 1 and not excesses and len(terms := matrix_terms(*blocks.values(), *group * 2) or []) == 1:
            bound.factors[group[0]] = LinearTerm(inverse(terms[0].left), inverse(terms[0].right))
    return bound


def _of_entries(
    information: Information, group: list[Variable], blocks: dict[Pair, sp.Expr], excesses: list[sp.Expr]
) -> dict[Pair, sp.Expr]:
    first, second = axes_of(group[0], 0), axes_of(group[0], 1)
    if any(variable.indices != first for variable in group):
        return {}
    same, tidied = sp.Mul(*map(Delta, first, second)), information.expectations.tidied
    unequal = dict.fromkeys(same.atoms(Delta), sp.S.Zero)
    apart = {pair: block.xreplace(unequal) if first else sp.S.Zero for pair, block in blocks.items()}
    merged = dict(zip(second, first, strict=True))
    diagonal = {pair: tidied((block - apart[pair]).xreplace(merged)) for pair, block in blocks.items()}
    if first and any(tidied(blocks[pair] - apart[pair] - same * diagonal[pair]) != 0 for pair in blocks):
        return {}
    if first and (excesses or any(part != 0 for part in apart.values())):
        (pair, own), *others = diagonal.items()
        simplex = group[0].space.simplex and len(excesses) == 1
        if others or free_indices(apart[pair]) or not (simplex or (not excesses and len(first) == 1)):
            return {}
        # A matrix D + c 1 1^T has the inverse D^-1 - D^-1 1 1^T D^-1 / (1/c + sum of 1/D). A fixed sum is c = infinity.
        j = fresh_index(first[-1].size)
        total = tidied(over(multiplied_out(1 / own.xreplace({first[-1]: j})), j)) + (0 if simplex else 1 / apart[pair])
        across = sp.Mul(*map(Delta, first[:-1], second[:-1])) / (own * own.xreplace({first[-1]: second[-1]}) * total)
        return {pair: same / own - across}
    normals = [[derivative(excess, variable.symbol) for variable in group] for excess in excesses]
    rows = [[diagonal[a, b] for b in group] + [normal[k] for normal in normals] for k, a in enumerate(group)]
    found = _inverted(sp.Matrix(rows + [normal + [0] * len(normals) for normal in normals]), information)
    if found is None:
        return {}
    places = pairs_of(enumerate(group), repeat=2)
    return {(a, b): same * _on_constraints(found[j, k], excesses, information) for (j, a), (k, b) in places}


def _inverted(matrix: sp.Matrix, information: Information) -> sp.Matrix | None:
    if matrix.rows > MAX_INVERTED or sum(map(size, matrix)) > MAX_SIZE:
        return None
    names = {entry: sp.Dummy() for entry in matrix if entry != 0}
    masked, back = matrix.xreplace(names), {name: entry for entry, name in names.items()}
    signs = information.model.signs
    determinant = bottom_up(simplified(masked.det(method="berkowitz").xreplace(back), signs), _about_the_mean)
    cofactors = masked.adjugate(method="berkowitz") if matrix.rows > 1 else sp.ones(1)
    return cofactors.applyfunc(lambda entry: simplified(simplified(entry.xreplace(back), signs) / determinant, signs))


def _about_the_mean(node: sp.Expr) -> sp.Expr:
    """A mean square less a squared mean, as the mean square of the deviations, which keeps its digits."""
    for mean in node.atoms(Avg) if node.is_Add else ():
        for sign in (sign for sign in (1, -1) if node == sign * (Avg(mean.body**2) - mean**2)):
            return sign * Avg((mean.body - mean) ** 2)
    return node


def _on_constraints(expr: sp.Expr, excesses: list[sp.Expr], information: Information) -> sp.Expr:
    """The shortest form that putting in one linear constraint gives."""
    forms = [expr]
    for excess, symbol in pairs_of(excesses, information.model.parameters):
        if (grad := derivative(excess, symbol)).is_number and grad != 0:
            forms.append(simplified(expr.xreplace({symbol: symbol - excess / grad}), information.model.signs))
    return min(forms, key=size)


def delta_method(information: Information, bound: Bound, target: sp.Expr) -> sp.Expr | None:
    """n times the bound for a function of numbers among the parameters, or of one typical entry."""
    inside = [variable for variable in information.model.params if holds(target, [variable.symbol])]
    if any((variable, variable) not in bound.entries for variable in inside):
        return None
    total = sp.S.Zero
    for a, b in pairs_of(inside, repeat=2):
        same = dict(zip(axes_of(b, 1), axes_of(b, 0), strict=True))
        total += (
            derivative(target, a.symbol)
            * derivative(target, b.symbol)
            * bound.entries.get((a, b), sp.S.Zero).xreplace(same)
        )
    return simplified(total, information.model.signs)


def largest_bound(information: Information, bound: Bound) -> tuple[sp.Expr, sp.Expr] | None:
    """For one number: where n times the bound is greatest, and its value there. None if it has no such peak."""
    (variable, *others), model = information.model.params, information.model
    variance = None if others or variable.shape or model.given else bound.variance(variable)
    if variance is None or not holds(variance, model.parameters) or size(variance) > 30 or variable.space.circular:
        return None
    grad = kernel(derivative(variance, variable.symbol), model.signs)
    root = falling_root(grad, variable.symbol, variable.space, model.signs) if grad.has(variable.symbol) else None
    if root is None or not root.value.is_number or variable.space.excludes(root.value):
        return None
    return root.value, simplified(variance.xreplace({variable.symbol: root.value}), model.signs)
