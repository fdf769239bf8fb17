"""SymPy expressions as NumPy source."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from functools import cache, reduce
from itertools import count
from typing import Any

import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from symgen.algebra.masses import Mass, Restricted, ScalarDensity
from symgen.algebra.nodes import symbol_of
from symgen.algebra.signs import Signs
from symgen.codegen.bundle import runtime_names
from symgen.codegen.guarded import guarded
from symgen.codegen.stable import stable
from symgen.runtime.errors import SymgenError

_NUMPY = "exp log log1p expm1 sin cos tan sinh cosh tanh sign floor"
_SCIPY = "gamma erf erfc erfi erfinv erfcinv"
FUNCTIONS = {
    **{name: f"np.{name}" for name in _NUMPY.split()},
    **{f"a{name}": f"np.arc{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
    **{name: f"special.{name}" for name in _SCIPY.split()},
    "Abs": "np.abs",
    "ceiling": "np.ceil",
    "Mod": "np.mod",
    "loggamma": "special.gammaln",
    "besseli": "special.iv",
    "besselj": "special.jv",
    "besselk": "special.kv",
    "bessely": "special.yv",
    "Ei": "special.expi",
    "expint": "exp_integral",
    "Sigmoid": "expit",
    "Phi": "special.ndtr",
    "LogPhi": "special.log_ndtr",
    "LogPhiBetween": "log_phi_between",
    "LogPhiDerivative": "log_phi_derivative",
    "LogUpperGamma": "log_upper_gamma",
    "LogLowerGamma": "log_lower_gamma",
    "LogGammaBetween": "log_gamma_between",
    "LogScaledI": "log_scaled_i",
    "LogScaledK": "log_scaled_k",
    "LogScaledDerivative": "log_scaled_derivative",
    "LogExprel": "log_exprel",
    "Softplus": "softplus",
    "LogAddExp": "logaddexp",
    "XLogY": "special.xlogy",
    "XLog1pY": "special.xlog1py",
    "polygamma": "polygamma",
    "zeta": "zeta",
    "LambertW": "lambert_w",
    "Stirling": "stirling",
    "ScaledBesselI": "scaled_bessel_i",
    "LogScaledBesselI": "log_scaled_bessel_i",
    "Ratio": "ratio",
    "GammaStep": "gamma_step",
    "LogBeta": "log_beta",
    "Log1mExp": "log1mexp",
    "Log1pmx": "log1pmx",
    "PlusRoot": "plus_root",
    "lowergamma": "lower_gamma",
    "uppergamma": "upper_gamma",
}
_LOCALS = "rows columns axes terms profile derivatives gradient hessian loglik log_pdf"
_LOCALS += " ranges anchors unknowns residual softness predictors second_order penalty_gradient"
_RESERVED = [
    *_LOCALS.split(),
    "scales",
    "frequencies",
    "slacks",
    "margins",
    "conditions",
    "first",
    "coefficients",
    "parts",
    "large",
    "row_log_density",
    "row_derivatives",
    "len",
    "range",
]


class Names:
    """Python identifiers for symbols, whatever text their names hold."""

    def __init__(self, labels: Iterable[sp.Expr] = (), known: Iterable[sp.Expr] = ()) -> None:
        self.known = list(known)
        self._taken = {*_RESERVED, *runtime_names()}
        self._labels = set(map(symbol_of, labels))
        self.counts: dict[sp.Basic, sp.Expr] = {}
        self._of: dict[sp.Basic, str] = {}

    def fresh(self, wish: str) -> str:
        text = unicodedata.normalize("NFKC", wish)
        stem = re.sub("_+", "_", "".join(c if f"a{c}".isidentifier() else "_" for c in text)).strip("_")
        stem = stem if stem.isidentifier() else f"v{stem}"
        forms = (stem if k == 0 else f"{stem}_" if k == 1 else f"{stem}_{k}" for k in count())
        name = next(form for form in forms if form not in self._taken and not keyword.iskeyword(form))
        self._taken.add(name)
        return name

    def is_taken(self, name: str) -> bool:
        return name in self._taken

    def is_label(self, node: sp.Basic) -> bool:
        """Whether a column holds the codes of categories."""
        return symbol_of(node) in self._labels

    def count_of(self, label: sp.Basic) -> sp.Expr:
        return self.counts[symbol_of(label)]

    def add_label(self, symbol: sp.Symbol, count: sp.Expr) -> None:
        self._labels.add(symbol)
        self.counts[symbol] = count

    def bind(self, node: sp.Basic, name: str) -> None:
        self._of[node] = name

    def __getitem__(self, node: sp.Basic) -> str:
        if (node := symbol_of(node)) not in self._of:
            self._of[node] = self.fresh(node.name)
        return self._of[node]

    def joined(self, symbols: Iterable[sp.Basic]) -> str:
        return ", ".join(self[symbol] for symbol in symbols)


class Printer(StrPrinter):
    printmethod = "_numpy_source"

    def __init__(self, names: Names) -> None:
        super().__init__()
        self.names = names

    def _print(self, expr: Any, **options: Any) -> str:
        if isinstance(expr, sp.Symbol):
            return self.names[expr]
        if isinstance(expr, Restricted):
            return self._restricted(expr)
        if isinstance(expr, sp.Function) and not hasattr(Printer, f"_print_{type(expr).__name__}_source"):
            return f"{_function(type(expr).__name__)}({self.stringify(expr.args, ', ')})"
        own = getattr(self, f"_print_{type(expr).__name__}_source", None)
        return own(expr) if own else super()._print(expr, **options)

    def _restricted(self, expr: Restricted) -> str:
        """With the density written out in place, so that any function may hold it."""
        kernel, space = expr.kernel, expr.kernel.space
        ends = [self._print(kernel.at(end, kernel.variable, expr.args[2:])) for end in (space.low, space.high)]
        support = ", ".join([*ends, self._print(space.step or sp.S.Zero)])
        arguments = f"{_lambda_of(kernel, kernel.log_density)}, {support}, {self.stringify(expr.args, ', ')}"
        if expr.orders:
            return f"mass_ratio({_lambda_of(kernel, expr.integrand())}, {arguments})"
        return f"np.exp(log_mass({arguments}))" if isinstance(expr, Mass) else f"log_mass({arguments})"

    def _print_Arccot_source(self, expr: sp.Expr) -> str:
        return f"np.arctan2(1, {self._print(expr.args[0])})"

    def _print_Integer(self, expr: sp.Integer) -> str:
        return str(expr.p) if abs(expr.p) < 2**53 else repr(float(expr))

    def _print_Rational(self, expr: sp.Rational) -> str:
        size, decimal = max(abs(expr.p), expr.q), repr(float(expr))
        is_decimal = size >= 2**53 or (size >= 1000 and sp.Rational(decimal) == expr)
        return decimal if is_decimal else f"{expr.p}/{expr.q}"

    def _print_Float(self, expr: sp.Float) -> str:
        return repr(float(expr))

    def _print_NumberSymbol(self, expr: sp.Expr) -> str:
        return {sp.pi: "np.pi", sp.E: "np.e"}.get(expr) or repr(float(expr))

    _print_Pi = _print_Exp1 = _print_EulerGamma = _print_Catalan = _print_GoldenRatio = _print_NumberSymbol

    def _print_Infinity(self, expr: sp.Expr) -> str:
        return "np.inf"

    def _print_NegativeInfinity(self, expr: sp.Expr) -> str:
        return "-np.inf"

    def _print_NaN(self, expr: sp.Expr) -> str:
        return "np.nan"

    _print_ComplexInfinity = _print_NaN

    def _print_Pow(self, expr: sp.Pow, rational: bool = False) -> str:
        if abs(expr.exp) == sp.S.Half:
            return f"{'1/' * bool(expr.exp < 0)}np.sqrt({self._print(expr.base)})"
        if expr.exp.is_Integer and expr.exp < -1:
            return f"1/{self._print(sp.Pow(expr.base, -expr.exp, evaluate=False))}"
        return super()._print_Pow(expr)

    def _print_Relational(self, expr: sp.Rel) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And_source(self, expr: sp.And) -> str:
        return " & ".join(f"({self._print(arg)})" for arg in expr.args)

    def _print_Or_source(self, expr: sp.Or) -> str:
        return " | ".join(f"({self._print(arg)})" for arg in expr.args)

    def _print_Not_source(self, expr: sp.Not) -> str:
        return f"~({self._print(expr.args[0])})"

    def _print_ITE(self, expr: sp.ITE) -> str:
        return f"np.where({self.stringify(expr.args, ', ')})"

    def _print_Max_source(self, expr: sp.Expr) -> str:
        pick = "np.maximum" if isinstance(expr, sp.Max) else "np.minimum"
        return reduce(lambda a, b: f"{pick}({a}, {b})", map(self._print, expr.args))

    _print_Min_source = _print_Max_source

    def _print_log_source(self, expr: sp.log) -> str:
        huge = expr.args[0].is_Rational and max(expr.args[0].p, expr.args[0].q) > 2**53
        return repr(float(expr)) if huge else f"np.log({self._print(expr.args[0])})"

    def _print_Piecewise_source(self, expr: sp.Piecewise) -> str:
        source = "np.nan"
        for piece, when in reversed(expr.args):
            source = (
                self._print(piece)
                if when == sp.true
                else f"np.where({self._print(when)}, {self._print(piece)}, {source})"
            )
        return source

    def _print_OpaqueDerivative_source(self, expr: sp.Expr) -> str:
        name, orders, *args = expr.args
        return f"numerical_derivative({_function(name.name)}, {tuple(map(int, orders))}, {self.stringify(args, ', ')})"

    def parenthesize(self, item: Any, level: int, strict: bool = False) -> str:
        if isinstance(item, sp.Function):
            level = min(level, PRECEDENCE["Relational"])
        return super().parenthesize(item, level, strict)


@cache
def _lambda_of(kernel: ScalarDensity, body: sp.Expr) -> str:
    """Of the kernel's variable and arguments."""
    inner, symbols = Printer(Names()), (kernel.variable, *kernel.arguments)
    signs = Signs(dict(zip(symbols, (kernel.space, *kernel.spaces), strict=True)))
    return f"lambda {inner.names.joined(symbols)}: {inner.doprint(guarded(stable(body, signs), signs))}"


def _function(name: str) -> str:
    if name not in FUNCTIONS:
        raise SymgenError(f"symgen has no NumPy form for the function {name}. Write the density without it.")
    return FUNCTIONS[name]
