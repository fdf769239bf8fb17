"""Named functions."""

import sympy as sp

from symgen.algebra.masses import Mass, Restricted
from symgen.algebra.tails import Phi
from symgen.record.written import Call, Expected, Given, InOrder, Probability
from symgen.sheets import tree
from symgen.sheets.factors import negated, split
from symgen.sheets.linear import linear
from symgen.sheets.ordering import SYMBOLS, is_backwards
from symgen.sheets.tree import APPLY, Fence, Glyph, Node, Scripts, joined, row
from symgen.sheets.typesetter import Typesetter

LETTERS = {"gamma": "Γ", "uppergamma": "Γ", "lowergamma": "γ", "beta": "B", "zeta": "ζ", "digamma": "ψ"}
LETTERS |= {"Phi": "Φ"}
BESSEL = {"besseli": "I", "besselj": "J", "besselk": "K", "bessely": "Y"}
EVEN = (sp.Abs, sp.cos, sp.cosh, sp.sech)
FENCES = {"Abs": "||", "floor": "⌊⌋", "ceiling": "⌈⌉"}
TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "sech", "csch")
OPERATORS = {"Min": "min", "Max": "max", "sign": "sgn", "Arccot": "arccot", "re": "Re", "im": "Im"} | {
    f"a{name}": f"ar{name}" if name.endswith("h") else f"arc{name}" for name in TRIGONOMETRIC
}


def function(notation: Typesetter, expr: sp.Basic) -> Node:
    name = type(expr).__name__
    if isinstance(expr, Restricted):
        return notation.layout(_spelt_out(expr))
    if isinstance(expr, sp.Abs) and isinstance(expr.args[0], sp.Determinant):
        return Fence(call(Glyph("det", "operator"), notation.layout(expr.args[0].arg)), "|", "|")
    turned = isinstance(expr, EVEN) and is_backwards(expr.args[0], notation.names)
    shaped = _in_halves if isinstance(expr, sp.gamma | sp.loggamma | sp.polygamma) else negated if turned else sp.S
    arguments = [notation.layout(shaped(argument)) for argument in expr.args]
    if isinstance(expr, sp.core.function.AppliedUndef):
        return call(notation.names.shown(name).node(), *arguments)
    if name in LETTERS:
        return call(Glyph(LETTERS[name], "letter"), *arguments)
    if name in BESSEL:
        return call(Scripts(Glyph(BESSEL[name], "letter"), linear(arguments[0])), arguments[1])
    if name in FENCES:
        return Fence(arguments[0], *FENCES[name])
    log = Glyph(notation.options.log, "operator")
    match name, arguments:
        case "log", [argument]:
            return _applied(log, expr.args[0], argument)
        case "log", [argument, base]:
            return call(Scripts(Glyph("log", "operator"), linear(base)), argument)
        case "loggamma", [argument]:
            return row(log, APPLY, call(Glyph("Γ", "letter"), argument))
        case "polygamma", [order, argument]:
            return call(_polygamma(expr.args[0], order), argument)
        case "trigamma", [argument]:
            return call(_polygamma(1, tree.ONE), argument)
        case "LambertW", [argument, *branch]:
            index = branch[0] if branch else Glyph("0", "number")
            return call(Scripts(Glyph("W", "letter"), index), argument)
        case "factorial", [argument]:
            return row(tree.as_base(argument), Glyph("!"))
        case "binomial", [top, bottom]:
            return tree.Grid("binomial", ((top,), (bottom,)))
        case "Mod", [value, modulus]:
            value, modulus = (Fence(part) if isinstance(part, tree.Row) else part for part in arguments)
            return row(value, tree.Infix("mod", "sign"), modulus)
        case "KroneckerDelta", [_, _, *_]:
            pair = sorted(expr.args[:2], key=lambda index: not notation.names.holds_data(index))
            return Scripts(Glyph("δ", "letter"), linear(joined(map(notation.layout, pair))))
        case _, [argument] if name in TRIGONOMETRIC:
            return _applied(Glyph(name, "operator"), expr.args[0], argument)
    return call(Glyph(OPERATORS.get(name, name), "operator"), *arguments)


def _spelt_out(expr: Restricted) -> sp.Expr:
    """A probability as its integral or sum, and a derivative of its logarithm as a conditional mean."""
    kernel, (low, high, *values) = expr.kernel, expr.args
    taken = {symbol.name for symbol in expr.atoms(sp.Symbol, sp.MatrixSymbol)}
    t = sp.Symbol(next(name for name in expr.LETTERS if name not in taken))
    if expr.orders:
        ends = [sp.Le(low, t, evaluate=False)] if not low.is_infinite else []
        ends += [sp.Le(t, high, evaluate=False)] if not high.is_infinite else []
        return Expected(Given(kernel.at(expr.integrand(), t, tuple(values)), *ends))
    density = Call(sp.Symbol("g"), sp.Tuple(t), sp.Tuple(*values))
    total = (sp.Sum if kernel.space.discrete else sp.Integral)(density, (t, low, high))
    steps = (low - kernel.space.low) / (kernel.space.step or sp.nan)
    if steps.is_Integer and high == kernel.at(kernel.space.high, t, tuple(values)):
        total = InOrder(sp.S.One, -sp.Sum(density, (t, kernel.space.low, low - kernel.space.step)))
    return total if isinstance(expr, Mass) else sp.log(total)


def _in_halves(argument: sp.Expr) -> sp.Expr:
    """n/2 - 1/2 is (n - 1)/2."""
    if not isinstance(argument, sp.Add) or any(split(part).coefficient.q != 2 for part in argument.args):
        return argument
    return sp.Mul(sp.S.Half, sp.Add(*(2 * part for part in argument.args)), evaluate=False)


def call(head: Node, *arguments: Node) -> Node:
    return row(head, Fence(joined(arguments))) if arguments else head


def _applied(operator: Glyph, expr: sp.Basic, argument: Node) -> Node:
    """log x and log f(x), but log(2 pi)."""
    bare = (*SYMBOLS, sp.Integer, sp.NumberSymbol, Call, Probability, sp.Abs, sp.Determinant, sp.binomial)
    named = (
        Phi,
        sp.cosh,
        sp.gamma,
        sp.beta,
        sp.zeta,
        sp.besseli,
        sp.besselk,
        sp.matrices.expressions.matexpr.MatrixElement,
    )
    if isinstance(expr, bare + named) and not tree.is_loose(argument):
        return row(operator, APPLY, argument)
    return call(operator, argument)


def _polygamma(order: sp.Expr | int, shown: Node) -> Node:
    psi = Glyph("ψ", "letter")
    if order == 0:
        return psi
    return Scripts(psi, sup=Glyph("′" * int(order)) if order in (1, 2) else Fence(linear(shown)))
