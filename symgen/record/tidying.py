"""Rewrites that change only how a sum of entries reads."""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import sympy as sp

from symgen.algebra.indexed import Delta, Entry, Holds, Index, Over
from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, terms_of, total

_MOST_WRITTEN_OUT = 4


def written_out(expr: sp.Expr, binary: Collection[sp.Symbol]) -> list[Term]:
    """The terms, with each short sum over cases spelt out.

    `binary` are arrays of the probabilities of 0 and 1, of which only the second is kept.
    """
    terms = [_shifted(term) for term in terms_of(expr) if not _is_void(term, binary)]
    parts = [part for term in terms for part in _cases(term, binary)]
    is_kept = parts == terms or any(part.body.has(sp.zoo, sp.nan) for part in parts)  # 0 log 0 needs its sum.
    return terms if is_kept else terms_of(total(parts))


def ruling_out(value: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """For a value that is 0 or 1, the logarithms that are minus infinity at 0 and at 1, and otherwise zero."""
    return sp.log(value), sp.log(1 - value)


def _is_void(term: Term, binary: Collection[sp.Symbol]) -> bool:
    """The expectation of such a logarithm, as the value that it rules out has no probability."""
    cases = {entry.indices[-1] for entry in term.body.atoms(Entry) if entry.symbol in binary} & {*term.summed}
    return any(own in sp.Mul.make_args(term.body) for index in cases for own in ruling_out(index - 1))


def _shifted(term: Term) -> Term:
    """w[j + 1], for the sum over l of w[l] where l = j + 1."""
    for factor in sp.Mul.make_args(term.body):
        if isinstance(factor, Holds) and isinstance(factor.args[0], sp.Eq) and factor.args[0].lhs in term.summed:
            index, value = factor.args[0].args
            if isinstance(value.as_coeff_Add()[1], Index):
                body = (term.body / factor).xreplace({index: value})
                return _shifted(Term(body, tuple(j for j in term.summed if j != index)))
    return term


def last_values(expr: sp.Expr) -> dict[Holds, tuple[Index, sp.Expr]]:
    """The indicators that an index stops short of its axis's end, each with the index and its last value."""
    tests = (own for own in expr.atoms(Holds) if isinstance(own.args[0], sp.Le) and isinstance(own.args[0].lhs, Index))
    return {own: own.args[0].args for own in tests if (own.args[0].lhs.size - own.args[0].rhs).is_Integer}


def _cases(term: Term, binary: Collection[sp.Symbol]) -> Iterator[Term]:
    chances = [entry for entry in term.body.atoms(Entry) if entry.symbol in binary]
    tests = [delta for delta in term.body.atoms(Delta) if any(side.is_Integer for side in delta.args)]
    cased = {entry.indices[-1] for entry in chances} | {side for delta in tests for side in delta.args}
    index: Index | None = next((j for j in term.summed if j in cased and _is_short(j)), None)
    if index is None:
        firsts = (entry for entry in chances if entry.indices[-1] == 1)
        yield Term(term.body.xreplace({e: 1 - e.func(*e.args[:-1], sp.S(2)) for e in firsts}), term.summed)
        return
    for k in range(1, index.size + 1):
        yield from _cases(
            Term(term.body.xreplace({index: sp.S(k)}), tuple(j for j in term.summed if j != index)), binary
        )


def _is_short(index: Index) -> bool:
    return bool(index.size.is_Integer and index.size <= _MOST_WRITTEN_OUT)


def with_factorials(expr: sp.Expr, counts: Collection[sp.Symbol]) -> sp.Expr:
    """log x! for the log-gamma of a count, and two of those as a binomial coefficient if their sum is fixed."""

    def count_in(factor: sp.Expr) -> sp.Expr | None:
        is_count = isinstance(factor, sp.loggamma) and factor.args[0].as_coeff_Add()[0].is_Integer
        return (
            factor.args[0] - 1
            if is_count and factor.atoms(sp.Symbol) - _sizes(factor) <= {*counts} and factor.has(*counts)
            else None
        )

    if not expr.has(sp.loggamma):
        return expr
    expr = expr.xreplace({sp.log(own): sp.loggamma(own.args[0]) for own in expr.atoms(sp.gamma)})
    terms = terms_of(expr)
    singles = [(k, own) for k, term in enumerate(terms) if (own := count_in(term.body.as_coeff_Mul()[1])) is not None]
    for (j, a), (k, b) in permutations(singles, 2):
        (scale, _), summed = terms[j].body.as_coeff_Mul(), terms[j].summed
        if (
            len(summed) == len(terms[k].summed) == 1
            and isinstance(a, Entry)
            and terms[k].body.as_coeff_Mul()[0] == scale
        ):
            trials = a + b.xreplace({terms[k].summed[0]: summed[0]})
            if not trials.has(a) and terms[j].body.has(sp.loggamma):
                terms[j] = Term(-scale * sp.log(sp.binomial(trials, a, evaluate=False)), summed)
                terms[k] = Term(scale * sp.loggamma(trials + 1), summed)
    expr = total(terms) if singles else expr
    found = {
        own: count
        for own in expr.atoms(sp.loggamma)
        if (count := count_in(own)) is not None and count.as_coeff_Add()[0] >= 0
    }
    return expr.xreplace({own: sp.log(sp.factorial(count, evaluate=False)) for own, count in found.items()})


def _sizes(expr: sp.Expr) -> set[sp.Symbol]:
    return {symbol for index in expr.atoms(Index) for symbol in index.size.atoms(sp.Symbol)}


def with_data_leading(product: sp.Expr, data: Sequence[sp.Expr]) -> sp.Expr:
    """(x - m) r, for -(m - x) r."""
    scale, rest = product.as_coeff_Mul()
    for factor in sp.Mul.make_args(rest) if scale.is_negative and not rest.is_Add else ():
        own = [term for term in factor.args if holds(term, data)] if factor.is_Add and not factor.has(Over) else []
        if own and all(term.as_coeff_Mul()[0].is_negative for term in own) and not factor.as_coeff_Add()[0]:
            return sp.Mul(-scale, rest / factor, -factor)
    return product


def with_fractions_outside(product: sp.Expr) -> list[sp.Expr]:
    """The factors, with 1/2 and a - 1 in place of a/2 - 1/2."""
    factors = []
    for factor in sp.Mul.make_args(product):
        below = {getattr(term.as_coeff_Mul()[0], "q", 1) for term in factor.args} if factor.is_Add else {1}
        shared = below.pop() if len(below) == 1 else 1
        factors += [sp.Rational(1, shared), shared * factor] if shared > 1 else [factor]
    return [sp.Pow(base, factors.count(base)) for base in dict.fromkeys(factors)]


def with_logs_joined(expr: sp.Expr) -> sp.Expr:
    """n log(50 pi)/2, for n log(2)/2 + n log(pi)/2 + n log(5). And a log(a/2), for a log(a) - a log(2)."""
    groups: dict[sp.Expr, dict[sp.Expr, sp.Expr]] = {}
    terms = []
    for term in sp.Add.make_args(expr):
        logs = [f for f in sp.Mul.make_args(term) if isinstance(f, sp.log) and f.args[0].is_Atom]
        if len(logs) == 1:
            power, rest = term.as_coeff_Mul()
            groups.setdefault(rest / logs[0], {})[logs[0].args[0]] = power
        else:
            terms.append(term)
    for coefficient, powers in groups.items():
        symbols = [base for base in powers if not base.is_number]
        lead = sp.pi if sp.pi in powers else symbols[0] if len(symbols) == 1 else None
        if lead is not None:
            ratios = {base: power / powers[lead] for base, power in powers.items() if base.is_number or base == lead}
            joined = {base: ratio for base, ratio in ratios.items() if ratio.is_Integer and abs(ratio) <= 6}
            terms.append(sp.Mul(powers[lead], coefficient, sp.log(sp.Mul(*(b**r for b, r in joined.items())))))
            powers = {base: power for base, power in powers.items() if base not in joined}
        terms += [sp.Mul(power, coefficient, sp.log(base)) for base, power in powers.items()]
    return sp.Add(*terms)
