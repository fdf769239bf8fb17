"""A count times the logarithm of a sum blocks every conditional inside it. Split the count among the sum's terms."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.indexed import Entry, free_indices, generic_indices
from symgen.algebra.logs import log_of
from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, at_indices, flattened, terms_of, total
from symgen.record.arrays import Moment
from symgen.record.iteration import Extent, Normalise, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Setting


@dataclass(frozen=True)
class Split:
    """By Jensen's inequality for a bound, or as multinomial counts for a sampler."""

    original: Term
    normalise: Normalise
    terms: tuple[Term, ...]
    """What takes its place: each part of the count times the logarithm of its term."""

    @property
    def collapsed(self) -> sp.Expr:
        """Those terms and the entropy of the split, just after its update."""
        own = self.normalise
        return total([Term(own.count * own.log_total, free_indices(own.log_total))])

    @property
    def entropy(self) -> sp.Expr:
        own = self.normalise
        return total(Term(-name * (sp.log(name) - sp.log(own.count)), name.indices) for name in own.names)

    def draw(self) -> list[Statement]:
        own, axes = self.normalise, free_indices(self.normalise.log_total)
        parts = (Tabulated(name, name.indices) for name in own.names)
        extras = "".join(str(len(name.indices) - len(axes)) for name in own.names)
        return [Run(own.names, "split_draws", (RANDOM, Extent(axes), Tabulated(own.count, axes), extras, *parts))]


def with_sums_split(terms: list[Term], setting: Setting) -> tuple[list[Term], list[Split]]:
    found = [(term, _split(term, setting)) for term in terms]
    kept = [part for term, split in found for part in (split.terms if split else [term])]
    return kept, [split for _, split in found if split]


def _split(term: Term, setting: Setting) -> Split | None:
    unknowns, signs = [node.entry for node in setting.joint.nodes.values() if node.is_unknown], setting.signs
    log, count = term.parted(unknowns)
    if not (isinstance(log, sp.log) and holds(log, setting.latent) and term.summed and signs.of(count) == 1):
        return None
    counts = [node.symbol for node in setting.joint.having("data") if node.space.discrete]
    is_whole = all(isinstance(f, Entry) and (f.symbol in counts or f.name[0] == "#") for f in sp.Mul.make_args(count))
    pieces = terms_of(log.args[0], lambda bracket: True)
    if (setting.sampled and not is_whole) or not (pieces[1:] or pieces[0].summed):
        return None
    if not all(signs.of(factor) == 1 for piece in pieces for factor in sp.Mul.make_args(piece.body)):
        return None
    summed = sorted(term.summed, key=lambda index: index.size != setting.joint.rows)
    names, logits = [], []
    for piece in pieces:
        own = (*summed, *piece.summed)
        typical = generic_indices(index.size for index in own)
        names.append(setting.arrays.new("c", typical))
        logits.append(at_indices(log_of(piece.body, signs), own, typical))
    shared = names[0].indices[: len(summed)]
    normalise = Normalise(
        tuple(names),
        tuple(logits),
        setting.arrays.new("log_total_c", shared, Moment("log_total", names[:1])),
        at_indices(count, summed, shared),
    )
    parts = flattened(
        (Term(name * logit, name.indices) for name, logit in zip(names, logits, strict=True)), lambda _: True
    )
    return Split(term, normalise, tuple(terms_of(total(parts))))
