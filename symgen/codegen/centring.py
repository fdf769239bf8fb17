"""Write every mean that one pass can give in terms of centred statistics.

For terms u with means m, Avg G(u) is G(m) plus a multiple of each covariance and Jensen gap. G(m) is kept as
it was written, so Avg((x - mu)**2) becomes (m - mu)**2 + variance, and nothing large cancels.
"""

from collections.abc import Callable, Collection, Iterable

import sympy as sp

from symgen.algebra.averages import is_inside, linear_parts, open_averages
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Binder, Entry, Switch, free_indices, under_binders
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import (
    Avg,
    Greatest,
    Least,
    Observed,
    Statistic,
    bottom_up,
    extreme,
    holds,
    mean_of,
    outermost,
    size,
    varies,
)
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import NonNegative, Positive, Real
from symgen.algebra.tidy import multiplied_out
from symgen.algebra.tilts import weighted_moments
from symgen.codegen.moments import Cov, JensenGap, U, is_group, mean_within
from symgen.codegen.squares import centred_matrix_mean, mean_square


class Centring:
    def __init__(
        self, parameters: Collection[sp.Expr], unknowns: Collection[sp.Expr], signs: Signs, exprs: Iterable[sp.Expr]
    ) -> None:
        """The terms to centre on come from `exprs`. A logarithm is a better gap than base, so it comes last."""
        self._parameters, self._unknowns, self._signs = parameters, unknowns, signs
        self._bases: dict[sp.Expr, Observed] = {}
        cores: set[sp.Expr] = set()

        def note(core: sp.Expr) -> sp.Expr:
            cores.add(core)
            return core

        for mean in {
            mean for expr in exprs for mean in expr.atoms(Avg) if not mean.has(Mat) and not free_indices(mean)
        }:
            if not is_inside(open_averages(mean, parameters), parameters):
                self.with_cores(mean.body, note)
        for core in sorted(cores, key=lambda core: (core.has(sp.log), size(core), sp.default_sort_key(core))):
            self._as_function(core)

    def centred(self, expr: sp.Expr) -> sp.Expr:
        """Means that cannot be had from one pass stay as they are."""
        return under_binders(bottom_up(bottom_up(expr, _differences_by_row), self._weighted_variance), self._rule)

    def _weighted_variance(self, node: sp.Expr) -> sp.Expr:
        """Avg(w) Avg(w u**2) - Avg(w u)**2, through the variance of u with the weights w."""
        means = outermost(node, Avg) if isinstance(node, sp.Add) and node.is_commutative else []
        if not 3 <= len(means) <= 6 or not all(self._is_core(m.body) and not free_indices(m) for m in means):
            return node
        for plain, first, second in weighted_moments(node, self._signs):
            spread = plain * Cov(u := first.body / plain.body, u, plain.body)
            rewritten = multiplied_out(node.xreplace({second: first**2 / plain + spread}))
            if self._signs.strictly(plain.body) and not rewritten.has(first**2):
                return rewritten
        return node

    def with_cores(self, body: sp.Expr, replace: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """Apply `replace` to each largest part that holds only data."""
        if not varies(body):
            return body
        if self._is_core(body):
            return replace(body)
        args, plain = list(body.args), []
        if body.is_Add or (body.is_Mul and body.is_commutative):
            plain, args = sp.sift(args, self._is_core, binary=True)
            if plain and body.is_Add:
                plain, args = plain + [arg for arg in args if arg.is_number], [arg for arg in args if not arg.is_number]
        rest = [self.with_cores(arg, replace) if isinstance(arg, sp.Expr) else arg for arg in args]
        return body.func(*([replace(body.func(*plain))] if plain else []), *rest)

    def _is_core(self, part: sp.Basic) -> bool:
        """A function of the data in which no constant stands beside it, as mu does in x - mu."""
        if not (isinstance(part, sp.Expr) and varies(part)) or part.has(Statistic) or holds(part, self._parameters):
            return False
        if not part.is_commutative:
            return isinstance(part, Mat)
        if part.is_Pow and part.exp.is_Integer and part.exp > 0 and part.base.is_Add:
            return self._is_core(part.base)
        return not (part.is_Add or part.is_Mul) or all(
            varies(arg) or (part.is_Add and arg.is_number) for arg in part.args
        )

    def _rule(self, node: sp.Expr) -> sp.Expr:
        if isinstance(node, Least | Greatest):
            return self._extreme(node)
        if not isinstance(node, Avg):
            return node
        waves = node.body.atoms(sp.sin, sp.cos)
        if any(varies(wave) and holds(wave, self._parameters) for wave in waves) and not is_inside(
            opened := open_averages(node, self._parameters), self._parameters
        ):
            return opened
        groups, rest = sp.sift(sp.Mul.make_args(node.body), is_group, binary=True)
        weights = [
            f for f in rest if f.is_commutative and self._is_core(f) and self._signs.of(f) == 1 and not free_indices(f)
        ]
        for extra in ([], weights) if weights and len(weights) < len(rest) else ([],):
            cells, body = sp.Mul(*groups, *extra), sp.Mul(*(factor for factor in rest if factor not in extra))
            if (expanded := self._expanded(body, cells)) is not None:
                return mean_of(cells) * expanded
        return node

    def _extreme(self, node: Statistic) -> sp.Expr:
        """max(log x) is log(max x), which saves a pass of logarithms."""
        columns = outermost(node.body, (Observed, Entry))
        if len(columns) != 1 or node.body.has(sp.Abs, sp.Piecewise):
            return node
        grad = self._signs.of(derivative(node.body, columns[0]))
        if not grad or not (self._signs.of(columns[0]) or node.body.is_polynomial()):
            return node
        return node.body.xreplace({columns[0]: extreme(grad if isinstance(node, Greatest) else -grad, columns[0])})

    def _expanded(self, row: sp.Expr, cells: sp.Expr) -> sp.Expr | None:
        if row == 1:
            return row
        if any(varies(part) and holds(part, self._parameters) for part in row.atoms(sp.Piecewise, Binder)):
            return None
        grouped = any(map(is_group, sp.Mul.make_args(cells)))
        if not grouped and (square := mean_square(row, cells, self.with_cores)) is not None:
            return None if holds(square, self._unknowns) else square
        if row.has(Mat) and not self._is_core(row):
            return centred_matrix_mean(row) if cells == 1 else None
        if not row.is_commutative:
            return mean_within(row, cells)
        masks = {
            part: sp.Dummy(real=True)
            for part in outermost(row, lambda p: isinstance(p, Statistic | Entry) and not varies(p))
        }
        body = self.with_cores(row, self._as_function).xreplace(masks)
        bases = {symbol: base for base, symbol in self._bases.items()}
        result = body.xreplace({symbol: mean_within(base, cells) for symbol, base in bases.items()})
        for term, coefficient in linear_parts(body).items():
            symbols = outermost(term, sp.Symbol)
            if term == 1 or term in bases:
                continue
            if not all(symbol in bases for symbol in symbols):
                return None
            first, second = sorted((bases[symbols[0]], bases[symbols[-1]]), key=sp.default_sort_key)
            if term == symbols[0] * symbols[-1] and free_indices(first) == free_indices(second):
                result += coefficient * Cov(first, second, cells)
            elif len(symbols) == 1 and _is_smooth(term):
                result += coefficient * JensenGap(first, term.xreplace({symbols[0]: U}), cells)
            else:
                return None
        return result.xreplace({mask: part for part, mask in masks.items()})

    def _as_function(self, core: sp.Expr) -> sp.Expr:
        """The core as a smooth function of a base, or else as a base of its own."""
        for base, symbol in self._bases.items():
            if (function := symbol if base == core else self._smooth_function(core, base, symbol)) is not None:
                return function
        space = Positive if self._signs.strictly(core) else NonNegative if self._signs.of(core) == 1 else Real
        self._bases[core] = symbol = Observed(f"#{len(self._bases)}", real=True, positive=space == Positive or None)
        self._signs = self._signs.assuming({symbol: space})
        return symbol

    def _smooth_function(self, core: sp.Expr, base: sp.Expr, symbol: Observed) -> sp.Expr | None:
        columns = outermost(base, (Observed, Entry))
        if len(columns) != 1 or outermost(core, (Observed, Entry)) != columns or sp.Tuple(core, base).has(Mat, Switch):
            return None
        if free_indices(core) != free_indices(columns[0]) or free_indices(base) != free_indices(core):
            return None
        function = core.xreplace({base: symbol})
        if function.has(columns[0]) and self._signs.of(derivative(base, columns[0])):
            inverse = invert(base, symbol, columns[0], self._signs)
            function = (
                function if inverse is None else expand_logs(function.xreplace({columns[0]: inverse}), self._signs)
            )
        usable = function.free_symbols == {symbol} and (core.has(sp.exp) or not function.has(sp.exp))
        return function if usable and _is_smooth(function) else None


def _differences_by_row(node: sp.Expr) -> sp.Expr:
    """Avg(t) - Avg(s) as Avg(t - s), in which an offset that they share cancels exactly."""
    if not isinstance(node, sp.Add):
        return node
    means = [t for t in node.args if isinstance(mean := t.as_coeff_Mul()[1], Avg) and isinstance(mean.body, Observed)]
    if len({term.could_extract_minus_sign() for term in means}) < 2:
        return node
    row = sp.Add(*(term.as_coeff_Mul()[0] * term.as_coeff_Mul()[1].body for term in means))
    return node - sp.Add(*means) + (-Avg(-row) if row.could_extract_minus_sign() else Avg(row))


def _is_smooth(function: sp.Expr) -> bool:
    """Whether a function is sure to be smooth between any two values of its argument."""
    roots = [n.args[0] for n in function.atoms(sp.log, sp.Pow) if not (n.is_Pow and n.exp.is_Integer and n.exp > 0)]
    return function.atoms(sp.Function) <= function.atoms(sp.log, sp.exp) and all(root.is_positive for root in roots)
