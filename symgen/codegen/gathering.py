"""The table of statistics that the one pass over the data gathers."""

from collections.abc import Collection, Sequence

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import Avg, Greatest, Least, Observed, Quantile, Statistic, holds, mean_of, outermost
from symgen.algebra.plain import plain
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.moments import (
    Cov,
    Factored,
    JensenGap,
    MatrixCov,
    MeanWithin,
    TotalVarianceNode,
    U,
    canonical,
    groups_of,
    is_group,
    mean_within,
)
from symgen.codegen.stable import stable

_WORDS = {"**2": " squared", "**": " to ", "1/": "inverse ", "==": " is ", "-": " minus ", "+": " plus ", ".T": ""}


class Gathering:
    def __init__(self, body: Body, parameters: Collection[sp.Expr]) -> None:
        self._body, self._parameters = body, parameters
        self._bare = Body(body.names, body.signs, body.columns)
        self.entries: dict[str, str] = {}
        self.summed: list[str] = []
        """The columns whose own mean is gathered."""
        self._names: dict[sp.Expr, str] = {}

    def gather(self, exprs: Sequence[sp.Expr], means: bool = True) -> None:
        """Every statistic in the expressions that holds no parameter; without `means`, only the extremes."""
        columns = {column.name for column in self._body.columns}
        for node in (node for expr in exprs for node in sp.postorder_traversal(expr) if isinstance(node, Statistic)):
            own = all(symbol.name in columns for symbol in node.atoms(Observed))
            nested = any(arg.has(Statistic) for arg in node.args) or isinstance(node, Quantile)
            if (
                own
                and not nested
                and not holds(node, self._parameters)
                and (means or isinstance(node, Least | Greatest))
            ):
                self.name(node)

    def name(self, statistic: Statistic) -> str:
        key = canonical(statistic)[0]
        if key not in self._names:
            wish, source = self._summary(key)
            for symbol, word in _WORDS.items():
                wish = wish.replace(symbol, word)
            self._names[key] = name = self._body.names.fresh(wish[:40])
            self.entries[name] = source
            self._body.provide(key, name)
        return self._names[key]

    def provide_to(self, body: Body) -> None:
        """Let another function use what is gathered so far."""
        for statistic, name in self._names.items():
            body.provide(statistic, name)

    def _summary(self, statistic: Statistic) -> tuple[str, str]:
        """A name for it, and the runtime's Summary."""
        term, cells = statistic.body, statistic.args[-1] if statistic.args[1:] else sp.S.One
        label = plain(term.replace(lambda node: isinstance(node, Entry), lambda entry: entry.symbol))
        if isinstance(statistic, MatrixCov | TotalVarianceNode):
            bases = ", ".join(repr(self.name(mean_of(vector))) for vector in (term, statistic.args[-1]))
            outer = isinstance(statistic, MatrixCov)
            return (
                f"{'covariance' if outer else 'total variance'} {label}",
                f"Covariance({bases}, outer=True)" if outer else f"TotalVariance({bases})",
            )
        if isinstance(statistic, Least | Greatest):
            pick = "maximum" if isinstance(statistic, Greatest) else "minimum"
            return f"{pick[:3]} {label}", f"Extreme(np.{pick}, {self._term(term)})"
        if isinstance(statistic, Avg) and all(map(is_group, sp.Mul.make_args(term))):
            labels = " ".join(group.args[0].name for group in groups_of(statistic))
            return f"share {labels}", f"Share({self._within(statistic, term)})"
        within = f", {source}" if (source := self._within(statistic, cells)) else ""
        by = "".join(f" by {group.args[0].name}" for group in groups_of(statistic)) if cells != 1 else ""
        if isinstance(statistic, Cov):
            bases = ", ".join(repr(self.name(mean_within(base, cells))) for base in statistic.args[:2])
            other = statistic.args[1]
            wish = f"variance {label}" if term == other else f"covariance {label} {plain(other)}"
            return wish + by, f"Covariance({bases}{within})"
        if isinstance(statistic, JensenGap):
            function, names = statistic.args[1], self._body.names
            curves = (
                self._bare.source(g)
                for g in (function, derivative(function, U), derivative(derivative(function, U), U))
            )
            lambdas = ", ".join(f"lambda {names[U]}: {curve}" for curve in curves).replace(
                f"lambda {names[U]}: np.log({names[U]}),", "np.log,"
            )
            return (
                f"gap {plain(function.xreplace({U: sp.Symbol(label)}))}{by}",
                f"Gap({self.name(mean_within(term, cells))!r}, {lambdas}{within})",
            )
        if isinstance(statistic, Factored):
            return f"factor {label}", f"Factor({self._bare.function_of_row(*term, as_tuple=True)}{within})"
        if (
            isinstance(statistic, Avg)
            and isinstance(term, Observed | Mat | Entry)
            and outermost(term, Observed) == [getattr(term, "symbol", term)]
        ):
            self.summed.append(term.name)
        assert isinstance(statistic, Avg | MeanWithin)
        axes = [index for index in canonical(statistic)[1] if index in free_indices(term)]
        return f"mean {label}{by}", f"Mean({self._term(term, axes)}{within})"

    def _term(self, term: sp.Expr, axes: Sequence[sp.Expr] | None = None) -> str:
        return self._bare.function_of_row(stable(term, self._body.signs), axes=axes, summed=True)

    def _within(self, statistic: Statistic, cells: sp.Expr) -> str:
        groups = groups_of(statistic)
        weight = sp.Mul(*(factor for factor in sp.Mul.make_args(cells) if not is_group(factor)))
        parts = [f"weight={self._bare.function_of_row(weight)}"] if weight != 1 else []
        if groups:
            names = self._body.names
            codes = tuple_of([names[group.args[0]] for group in groups])
            sizes = [group.args[1].size for group in groups]
            parts += [
                f"codes=lambda {names.joined(self._body.columns)}: ({codes})",
                f"sizes=({tuple_of([self._bare.source(size) for size in sizes])})",
                f"lengths={tuple(map(str, sizes))}",
            ]
        return f"Within({', '.join(parts)})" if parts else ""
