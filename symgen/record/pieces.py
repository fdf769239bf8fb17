"""Build written matrices and derivatives without letting SymPy rewrite them."""

import sympy as sp

from symgen.algebra.matrices import Eye, Inv, Tp, Tr
from symgen.algebra.nodes import size
from symgen.algebra.tidy import masked
from symgen.record.written import Named


def matrix_product(*parts: sp.Expr) -> sp.Expr:
    """With the scalars multiplied together, and the matrices as they are."""
    flat = [arg for part in parts for arg in (part.args if isinstance(part, sp.MatMul) else [part])]
    matrices, scalars = sp.sift(flat, lambda part: isinstance(part, sp.MatrixExpr), binary=True)
    scalar = sp.Mul(*scalars)
    return (
        matrices[0] if scalar == 1 and len(matrices) == 1 else sp.MatMul(*([scalar] if scalar != 1 else []), *matrices)
    )


def matrix_node(node: sp.Expr, args: list[sp.Expr]) -> sp.Expr:
    """One of the engine's matrix nodes, given its written arguments."""
    if node.is_Add:
        return sp.MatAdd(*args)
    if node.is_Mul or node.is_Pow:
        return matrix_product(*(args if node.is_Mul else [args[0]] * args[1]))
    if isinstance(node, Eye):
        return sp.Identity(args[0])
    scalar, matrices = args[0].as_coeff_matrices() if isinstance(args[0], sp.MatMul) else (sp.S.One, args)
    whole = matrix_product(*matrices)
    if isinstance(node, Tp):
        return matrix_product(scalar, sp.Transpose(whole))
    if isinstance(node, Inv):
        return matrix_product(1 / scalar, sp.Inverse(whole))
    return scalar * sp.Trace(whole) if isinstance(node, Tr) else sp.Determinant(args[0])


def selector(start: sp.Expr, count: sp.Expr, length: sp.Expr) -> sp.Expr:
    """The matrix (0 I 0) that picks `count` entries of a column."""
    blocks = [sp.ZeroMatrix(count, start), sp.Identity(count), sp.ZeroMatrix(count, length - start - count)]
    return sp.BlockMatrix([[block for block in blocks if block.shape[1] != 0]])


def one_column(parts: list[sp.Expr]) -> sp.Expr:
    """Numbers and vectors, one under another."""
    if not any(part.is_Matrix for part in parts):
        return sp.ImmutableMatrix(parts)
    blocks = [[part if part.is_Matrix else sp.ImmutableMatrix([part])] for part in parts]
    return sp.BlockMatrix(blocks) if parts[1:] else parts[0]


def without_numbers(row: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The number that all the terms share, and the rest."""
    weight, matrices = row.as_coeff_matrices() if isinstance(row, sp.MatMul) else (row, [])
    weight = sp.factor_terms(weight)
    numbers, rest = sp.sift(sp.Mul.make_args(weight), lambda factor: factor.is_number, binary=True)
    return sp.Mul(*numbers), matrix_product(*rest, *matrices) if matrices else sp.Mul(*rest)


def cancelling(product: sp.Expr, n: sp.Symbol) -> sp.Expr:
    """n/(a + b) for 1/(a/n + b/n), and one root for a ratio of roots, so that the n's of its means can cancel."""
    if product.is_Pow and product.exp == -1 and (total := _times_n(product.base, n)):
        return n / total
    if product.is_Mul and product.has(Named) and size(short := masked(product, sp.factor_terms)) < size(product):
        product = short
    for factor in product.args if product.is_Mul and n in product.args else ():
        if total := _times_n(factor, n):
            return sp.Mul(*(other for other in product.args if other not in (n, factor)), total)
    roots = [f for f in sp.Mul.make_args(product) if f.is_Pow and abs(f.exp) == sp.S.Half and f.base.has(1 / n)]
    if len(roots) != 2 or roots[0].exp == roots[1].exp:
        return product
    rest = (factor for factor in product.args if factor not in roots)
    return sp.Mul(*rest, sp.sqrt(sp.Mul(*(root.base ** (2 * root.exp) for root in roots))))


def _times_n(bracket: sp.Expr, n: sp.Symbol) -> sp.Expr | None:
    """None unless it is a sum whose terms are all over n."""
    is_all_means = bracket.is_Add and all(1 / n in sp.Mul.make_args(term) for term in bracket.args)
    return sp.Add(*(n * term for term in bracket.args)) if is_all_means else None


def as_derivative(function: sp.FunctionClass, orders: sp.Tuple, args: list[sp.Basic]) -> sp.Expr:
    names = [
        arg if not order or (arg.is_Symbol and sum(other.has(arg) for other in args) == 1) else sp.Dummy("u")
        for arg, order in zip(args, orders, strict=True)
    ]
    slope = sp.Derivative(function(*names), *(pair for pair in zip(names, orders, strict=True) if pair[1]))
    moved = {name: arg for name, arg in zip(names, args, strict=True) if name != arg}
    return sp.Subs(slope, tuple(moved), tuple(moved.values())) if moved else slope
