"""What a formula says of where to search: each parameter's natural size, and which ones are frequencies."""

from collections.abc import Collection

import sympy as sp

from symgen.algebra.indexed import Binder, free_indices
from symgen.algebra.nodes import Part, holds, varies
from symgen.algebra.tidy import multiplied_out


def natural_sizes(formula: sp.Expr, parameters: Collection[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """By dimensional analysis: the terms of a sum are of one size, and a function's argument is of size 1."""
    analysis = _Dimensions(parameters)
    analysis.size(formula)
    sizes = {p: analysis.size(p).xreplace(analysis.solved) for p in parameters if p.is_Symbol}
    parts = {
        stand_in: sp.Integer(1) if holds(part, parameters) or free_indices(part) else abs(part)
        for part, stand_in in analysis.atoms.items()
    }
    return {p: size.xreplace(parts) for p, size in sizes.items()}


class _Dimensions:
    """A size is a product of powers of stand-ins, one for each parameter and each part that holds none."""

    def __init__(self, parameters: Collection[sp.Expr]) -> None:
        self._parameters = parameters
        self.atoms: dict[sp.Expr, sp.Dummy] = {}
        self.solved: dict[sp.Dummy, sp.Expr] = {}

    def size(self, node: sp.Basic) -> sp.Expr:
        if not isinstance(node, sp.Expr) or node.has(Part, Binder) and not holds(node, self._numbers):
            if isinstance(node, sp.Rel) and holds(node, self._numbers):
                self._equate([self.size(side) for side in node.args if side != 0])
            return sp.S.One
        if node.is_number:
            return abs(node) if node.is_Rational and node != 0 else sp.S.One
        if node in self._parameters or not holds(node, self._parameters):
            return self.atoms.setdefault(node, sp.Dummy(positive=True))
        if node.is_Mul:
            return sp.Mul(*map(self.size, node.args))
        if node.is_Pow:
            base = self.size(node.base)
            if node.exp.is_Rational:
                return base**node.exp
            self._equate([sp.S.One, self.size(node.exp)])
            return sp.S.One if varies(node.exp) else base ** (-1 if node.exp.could_extract_minus_sign() else 1)
        if node.is_Add or isinstance(node, sp.Abs | sp.Max | sp.Min):
            logs = [term.as_coeff_Mul()[1] for term in node.args]
            if len(logs) > 1 and all(isinstance(term, sp.log) for term in logs):
                self._equate([self.size(term.args[0]) for term in logs])
                return sp.S.One
            terms = sorted(node.args, key=lambda term: holds(term, self._parameters))
            return self._equate([self.size(term) for term in terms if term != 0 and not term.has(Part, Binder)])
        if isinstance(node, sp.Piecewise):
            return [(self.size(condition), self.size(value))[1] for value, condition in node.args][0]
        for size in map(self.size, node.args):
            self._equate([size] if isinstance(node, sp.log) else [sp.S.One, size])
        return sp.S.One

    @property
    def _numbers(self) -> list[sp.Expr]:
        return [parameter for parameter in self._parameters if parameter.is_Symbol]

    def _equate(self, sizes: list[sp.Expr]) -> sp.Expr:
        """The innermost sums come first, and a later one that contradicts them is ignored."""
        for size in sizes[1:]:
            ratio = (size / sizes[0]).xreplace(self.solved)
            powers = ratio.as_powers_dict()
            if unknown := next((self.atoms[p] for p in self._numbers if self.atoms.get(p) in powers), None):
                value = (ratio / unknown ** powers[unknown]) ** (-1 / sp.S(powers[unknown]))
                self.solved = {key: known.xreplace({unknown: value}) for key, known in self.solved.items()}
                self.solved[unknown] = value
        return sizes[0] if sizes else sp.S.One


def frequencies_in(formula: sp.Expr, parameters: Collection[sp.Expr]) -> dict[sp.Expr, tuple[sp.Expr, sp.Expr]]:
    """For each parameter p that enters a periodic function as `p**power * time`: the time and the power."""
    found: dict[sp.Expr, tuple[sp.Expr, sp.Expr]] = {}
    for wave in sorted(formula.atoms(sp.sin, sp.cos, sp.tan), key=sp.default_sort_key):
        for term in filter(varies, sp.Add.make_args(multiplied_out(wave.args[0]))):
            time, factor = term.as_independent(*parameters, as_Add=False)
            parameter, power = factor.as_base_exp()
            if parameter in parameters and parameter.is_Symbol and power.is_Rational and not time.has(Part, Binder):
                found.setdefault(parameter, (time, power))
    return found
