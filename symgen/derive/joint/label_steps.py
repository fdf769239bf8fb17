"""Steps for discrete unknowns: normalising over a label's values, the forward-backward recursions, and split counts."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import fresh_index
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import Term, terms_of, total
from symgen.record.iteration import Normalise, Statement
from symgen.record.steps import Line, Step, line, listing, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.tidying import ruling_out
from symgen.record.written import Indicator, Named, Ratio
from symgen.runtime.joint.label_chain import smoothed_labels
from symgen.solve.conditionals.chains import LabelChain
from symgen.solve.conditionals.split import Split
from symgen.verify.boxes import Reference

RECURSIONS, SPLIT = "The forward-backward recursions", "Splitting the counts"


def normaliser(write: TensorWriter, log_total: sp.Expr) -> sp.Expr:
    """Z, for the array of log Z."""
    (written,) = write.together(log_total, axes=(), letters=write.letters_for(getattr(log_total, "indices", ())))
    return Named(*map(sp.exp, written.args))


def bayes_line(write: TensorWriter, own: Normalise) -> Line:
    """A label's posterior, as its prior times the likelihood, over the sum of those."""
    (name,), product = own.names, exponentiated(own.logits[0])
    letters, index = write.letters_for(name.indices), name.indices[-1]
    left, part = write.together(name, product, axes=(), letters=letters)
    other = fresh_index(index.size)
    letters = write.letters_for([other], letters)
    (each,) = write.together(product.xreplace({index: other}), axes=(), letters=letters)
    whole = sp.Sum(each, (letters[other], 1, write.size(index.size)))
    write.spelt_out[write.together(own.log_total, axes=(), letters=letters)[0]] = sp.log(whole)
    return line(left, "=", Ratio(part, whole))


def normalised_lines(write: TensorWriter, own: Normalise) -> list[Line]:
    """The weights, their total, and each one's share. For 0 or 1, the log-odds and the mean."""
    if symbol_of(chance := own.names[0]) in write.binary:
        value = chance.indices[-1]
        logs = ruling_out(value - 1)
        finite = own.logits[0].xreplace(dict.fromkeys(logs, sp.S.Zero))
        odds = total(Term(sign * finite.xreplace({value: sp.S(k)})) for k, sign in ((2, 1), (1, -1)))
        letters = write.letters_for(chance.indices[:-1])
        mean, odds = write.together(chance.xreplace({value: sp.S(2)}), odds, axes=(), letters=letters)
        name = write.names.kept(("log-odds", chance), "eta", "zeta")
        short = sp.IndexedBase(name)[*letters.values()] if letters else sp.Symbol(name)
        allowed, notes = [sp.S.One, sp.S.One], []
        for k, log in enumerate(logs):
            terms = (term for term in terms_of(own.logits[0]) if log in sp.Mul.make_args(term.body))
            if (weight := total(Term((t.body / log).xreplace({value: sp.S(k + 1)}), t.summed) for t in terms)) != 0:
                (weight,) = write.together(weight, axes=(), letters=letters)
                allowed[k] = Indicator(sp.Eq(weight, 0, evaluate=False))
                notes.append(say("{} rules out {}", line(weight, ">", 0), sp.S(k)))
        share = allowed[1] / (1 + allowed[0] * sp.exp(-short))
        share = allowed[1] / (allowed[1] + allowed[0] * sp.exp(-short)) if notes[1:] else share
        return [line(short, "=", odds), line(mean, "=", share, note=listing(notes))]
    weights, responsibilities, sums, whole = [], [], [], normaliser(write, own.log_total)
    for name, logit in zip(own.names, own.logits, strict=True):
        letters = write.letters_for(name.indices)
        left, count, exponent = write.together(name, own.count, logit, axes=(), letters=letters)
        weight = sp.IndexedBase(write.names.kept(("weight", name), "rho", "omega"))[*letters.values()]
        limits = [(letter, 1, write.size(j.size)) for j, letter in letters.items() if not own.log_total.has(j)]
        weights.append(line(weight, "=", sp.exp(exponent, evaluate=False)))
        sums.append(sp.Sum(weight, *limits) if limits else weight)
        responsibilities.append(line(left, "=", count * weight / whole))
    return [*weights, line(whole, "=", sp.Add(*sums)), *responsibilities]


def split_steps(
    write: TensorWriter, split: Split, natural: Sequence[Statement], rule: str, is_sampled: bool
) -> list[Step]:
    (own,) = (step for step in natural if isinstance(step, Normalise))
    parts = listing([write.together(name, axes=(), letters=write.letters_for(name.indices))[0] for name in own.names])
    if is_sampled:
        how = "With those as further variables, its place is taken by"
        closing = "Given the rest, the parts of a count are multinomial, with these means:"
    else:
        how = "By Jensen's inequality, the term is at least the entropy of the split plus"
        closing = "That bound is tightest for parts in proportion to the geometric means of the sum's terms:"
    opening = say(
        "The term {} has a sum inside a logarithm, so no variable in it has a standard conditional. Split each count "
        "into parts {}, one for each term of the sum. {}",
        write.plain(total([split.original])),
        parts,
        how,
    )
    return [
        Step(SPLIT, "split", opening, (line(write.plain(total(split.terms))),)),
        result_step(SPLIT, rule, closing, normalised_lines(write, own)),
    ]


def forward_backward_steps(
    write: TensorWriter, chain: LabelChain, rule: str, so_far: str = "given the observations up to it"
) -> list[Step]:
    row = chain.node.indices[0]
    i, before, now = write.letters_for([row, chain.earlier, chain.index]).values()
    own, move, single, pair = (
        sp.IndexedBase(symbol_of(array).name) for array in (*chain.logits, chain.probabilities, chain.pairs)
    )
    forward, backward = map(sp.IndexedBase, _message_names(write, chain))
    count, whole = write.size(chain.index.size), normaliser(write, chain.log_total)
    step = sp.exp((move := move[*(i, before, now)[-len(chain.logits[1].indices) :]]) + own[i, now])
    reached = sp.Sum(forward[i - 1, before] * step, (before, 1, count))
    opening = say(
        "Let {} be the probability of value {} at step {}, {}. At the first step it is "
        "in proportion to {}. After that, sum over the label before, and divide by the total:",
        forward[i, now],
        now,
        i,
        so_far,
        sp.exp(own[1, now]),
    )
    lines = [line(forward[i, now], "=", reached / whole), line(whole, "=", sp.Sum(reached, (now, 1, count)))]
    filtering = result_step(RECURSIONS, rule, opening, lines)
    if chain.setting.sampled:
        drawing = say(
            "Draw the last label from {}. Then go backwards: given the value {} at step {}, draw {} before it in "
            "proportion to {}.",
            forward[write.n, now],
            now,
            i,
            before,
            forward[i - 1, before] * sp.exp(move),
        )
        return [filtering, Step(RECURSIONS, "backward sampling", drawing, detail=filtering.detail)]
    closing = say(
        "Let {} be the factor by which the later observations change that probability. Go backwards from {}:",
        backward[i, now],
        line(backward[write.n, now], "=", 1),
    )
    lines = [
        line(backward[i - 1, before], "=", sp.Sum(step * backward[i, now], (now, 1, count)) / whole),
        line(single[i, now], "=", forward[i, now] * backward[i, now]),
        line(pair[i, before, now], "=", forward[i - 1, before] * step * backward[i, now] / whole),
    ]
    return [filtering, result_step(RECURSIONS, rule, closing, lines)]


def _message_names(write: TensorWriter, chain: LabelChain) -> tuple[str, str]:
    name = chain.node.name
    return write.names.kept(("forward", name), "alpha", "a"), write.names.kept(("backward", name), "beta", "b")


@np.errstate(all="ignore")
def with_messages(write: TensorWriter, chain: LabelChain, values: Reference) -> Reference:
    """With the filter's probabilities, and the smoother's over them, at a step in the middle of the trial sample."""
    own, move, smoothed = (np.array(values[symbol_of(array).name]) for array in (*chain.logits, chain.probabilities))
    filtered = smoothed_labels(own, move, np.arange(len(own)) == 0, True)[0]
    messages = zip(_message_names(write, chain), (filtered.tolist(), (smoothed / filtered).tolist()), strict=True)
    return values | dict(messages) | {write.i.name: len(own) // 2 + 1}
