"""Source for a mean log-density's exact gradient and Hessian, where its arrays act through linear predictors."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Index, Over, free_indices, fresh_index, looked_up
from symgen.algebra.matrices import Mat, Tr, is_column, shape_of
from symgen.algebra.matrix_calculus import NotLinear, gradient
from symgen.algebra.nodes import Observed, holds, outermost, size, symbol_of, varies
from symgen.algebra.signs import MAX_SIZE
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.stable import stable

_MOST_PREDICTORS = 12
_EACH_SLOT = sp.Integer(999)


@dataclass(frozen=True)
class _Piece:
    """A linear function of one parameter."""

    value: sp.Expr
    parameter: sp.Expr
    axes: tuple[sp.Expr, ...] = ()
    """The parameter's indices in it."""
    covariates: sp.Expr | None = None


@dataclass(frozen=True)
class PredictorForm:
    parameters: tuple[sp.Expr, ...]
    pieces: dict[sp.Expr, _Piece]
    """By the symbol that stands for each in `log_density`."""
    log_density: sp.Expr
    penalty: sp.Expr
    """The other terms, which hold arrays and no row."""

    def write(self, body: Body) -> str:
        """Defines the function of a row, and returns source for the gradient and Hessian of all but the penalty."""
        names, inner = body.names, body.nested()
        for symbol, piece in self.pieces.items():
            if symbol != piece.parameter:
                names.bind(symbol, names.fresh("eta"))
                inner.say(f"{names[symbol]} = ", inner.source(piece.value))
        ours, theirs = (
            [Entry(s, *(fresh_index(j.size) for j in free_indices(p.value))) for s, p in self.pieces.items()]
            for _ in range(2)
        )
        log_density, count = stable(self.log_density, body.signs), len(ours)
        firsts = [derivative(log_density, own) for own in ours]
        seconds = {(a, b): derivative(firsts[a], theirs[b]) for a in range(count) for b in range(a + 1)}
        seconds = {pair: second for pair, second in seconds.items() if second != 0}
        axes = [*map(free_indices, ours), *(free_indices(ours[a]) + free_indices(theirs[b]) for a, b in seconds)]
        sources = inner.sources(*firsts, *seconds.values(), axes=axes)
        entries = dict(zip(seconds, sources[count:], strict=True))
        triangle = [f"[{', '.join(entries.get((a, b), 'None') for b in range(a + 1))}]" for a in range(count)]
        inner.say("predictors = ", f"[{', '.join(self._source(piece, inner) for piece in self.pieces.values())}]")
        inner.say("gradient = ", f"[{', '.join(sources[:count])}]")
        inner.say("hessian = ", f"[{', '.join(triangle)}]")
        inner.say("return predictors, gradient, hessian")
        body.define(f"row_derivatives({names.joined(body.columns)})", inner)
        return f"through_predictors(rows, row_derivatives, {names.joined(self.parameters)})"

    def _source(self, piece: _Piece, body: Body) -> str:
        def axis(index: sp.Expr) -> str:
            if isinstance(index, Index):
                return "EACH" if index.slot == _EACH_SLOT else "SUMMED"
            return str(index - 1) if index.is_Integer else body.names[index]

        parts = [str(self.parameters.index(piece.parameter))]
        parts += [f"({tuple_of([*map(axis, piece.axes)])})"] if piece.axes else []
        parts += [] if piece.covariates is None else [body.source(piece.covariates)]
        return f"LinearPredictor({', '.join(parts)})"


def predictor_form(log_density: sp.Expr, parameters: Sequence[sp.Expr]) -> PredictorForm | None:
    """None where some array stands in a row's terms in another way."""
    arrays = [parameter for parameter in parameters if not parameter.is_Symbol]
    terms = [term for term in sp.Add.make_args(looked_up(log_density)) if holds(term, parameters)]
    penalty, own = sp.sift(terms, lambda term: holds(term, arrays) and not varies(term), binary=True)
    row, symbols, masks = sp.Add(*own), dict[_Piece, sp.Expr](), {}
    if size(row) > MAX_SIZE or any(isinstance(array, Mat) and not is_column(array) for array in arrays):
        return None
    for node in outermost(row, lambda node: _piece_of(node, parameters) is not None):
        piece = _piece_of(node, parameters)
        assert piece
        symbol = (Observed if varies(node) else sp.Symbol)(f"#eta{len(symbols)}", real=True)
        masks[node] = Entry(symbols.setdefault(piece, symbol), *free_indices(node))
    pieces = {symbol: piece for piece, symbol in symbols.items()}
    pieces |= {number: _Piece(number, number) for number in parameters if number.is_Symbol and row.has(number)}
    if holds(masked := row.xreplace(masks), arrays) or not 0 < len(pieces) <= _MOST_PREDICTORS:
        return None
    return PredictorForm(tuple(parameters), pieces, masked, sp.Add(*penalty))


def _piece_of(node: sp.Basic, parameters: Sequence[sp.Expr]) -> _Piece | None:
    if not isinstance(node, Tr | Over | Entry) or len(free := free_indices(node)) > 1:
        return None
    inside = [parameter for parameter in parameters if holds(node, [parameter])]
    if len(inside) != 1 or inside[0].is_Symbol or isinstance(node, Tr) != isinstance(inside[0], Mat):
        return None
    parameter, node = inside[0], node.xreplace({index: Index(index.size, _EACH_SLOT) for index in free})
    if isinstance(node, Tr):
        try:
            column = gradient(node, parameter)
        except NotLinear:
            return None
        is_linear = not (free or holds(column, inside)) and node.count(parameter) == 1 and node.args[0].is_Mul
        return _Piece(node, parameter, (Index(shape_of(parameter)[0], sp.S.Zero),), column) if is_linear else None
    factors = sp.Mul.make_args(node.body if isinstance(node, Over) else node)
    (entry, *more), others = sp.sift(factors, lambda factor: holds(factor, inside), binary=True)
    if more or not isinstance(entry, Entry) or entry.symbol != symbol_of(parameter):
        return None
    axes, summed = entry.indices, (node.index,) if isinstance(node, Over) else ()
    is_plain = all(isinstance(j, Index | Observed | sp.Integer) for j in axes) and len(set(axes)) == len(axes)
    if not is_plain or free_indices(sp.Mul(*others)) != summed or not set(summed) <= set(axes):
        return None
    return _Piece(node, parameter, axes, sp.Mul(*others) if summed else None)
