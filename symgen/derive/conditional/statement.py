"""The opening of a regressor's sheet: the joint, and its blocks."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from symgen.derive.likelihood.statement import MODEL, model_steps
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.record.steps import Detail, Evidence, Prose, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import Call
from symgen.runtime.conditional.parts import Cut
from symgen.solve.integrate.conditional.best_predictor import BestPredictor

BLOCKS, MARGINAL = "The blocks", "The marginal"


def joint_steps(declared: Family, found: BestPredictor, write: Writer, joint: sp.Expr) -> list[Step]:
    partition = found.partition
    model = replace(
        partition.model, known=tuple(v for v in partition.model.known if v.symbol not in partition.meanings)
    )
    *_, formula, spaces = model_steps(Writer(model_of(declared) if partition.cut else model))
    target, rest = write.whole(found.target.symbol), listing([write.whole(v.symbol) for v in found.rest])
    if partition.cut:
        reason = say("We predict {} from its other entries. The whole vector has the density", _chosen(partition.cut))
        return [replace(formula, reason=reason), spaces, _split(found, target, rest)]
    kind = "probability mass function" if all(v.space.discrete for v in model.data) else "density"
    value = partition.stacked if partition.blocks else formula.lines[0].terms[1]
    shown = line(sp.log(joint) if declared.density is None else joint, "=", value)
    reason = say("We predict {} from {}. Their joint {} is", target, rest, kind)
    return [Step(MODEL, "density", reason, (shown,), detail=Detail.BRIEF), spaces]


def _chosen(cut: Cut) -> Prose:
    """A sheet counts entries from 1."""
    vector = sp.MatrixSymbol(cut.vector, 2, 1)
    if isinstance(cut.entries, slice):
        start, stop, step = cut.entries.start or 0, cut.entries.stop, cut.entries.step or 1
        if step == 1 and stop is not None and stop > start >= 0:
            return say("entries {} to {} of {}", str(start + 1), str(stop), vector)
        if step == 1 and stop is None and start < -1:
            return say("the last {} entries of {}", str(-start), vector)
        return say("some of the entries of {}", vector)
    entries = [cut.entries] if cut.is_single else cut.entries
    words = [
        f"“{k}”" if isinstance(k, str) else str(k + 1) if k >= 0 else "the last" if k == -1 else f"{-k} from the end"
        for k in entries
    ]
    if words == ["the last"]:
        return say("the last entry of {}", vector)
    return say("{} {} of {}", "entries" if words[1:] else "entry", listing(words), vector)


def _split(found: BestPredictor, target: sp.Basic, rest: Prose) -> Step:
    (vector, _), *arrays = found.partition.splits.items()
    reason = say("From here on, {} is what we predict, and {} holds only the other entries.", target, rest)
    lengths = [blocks.rows for blocks in reversed(found.partition.splits[vector].blocks)]
    reason += say(" Their lengths are {}.", listing(lengths))
    if arrays:
        reason += say(" Put {} last, and reorder and split the other arrays in the same way:", target)
    return Step(
        BLOCKS, "split", reason, tuple(line(whole, "=", blocks) for whole, blocks in arrays), detail=Detail.BRIEF
    )


def _with_ones(step: Step, ones: Mapping[sp.Symbol, sp.Expr]) -> Step:
    lines = (replace(own, terms=tuple(sp.S(term).xreplace(ones) for term in own.terms)) for own in step.lines)
    return replace(step, lines=tuple(lines))


def block_steps(found: BestPredictor, write: Writer) -> list[Step]:
    if not (rules := found.partition.blocks):
        return []
    names = {blocks: whole for whole, blocks in found.partition.splits.items()}
    steps = []
    for matrix, inverse, complement, meaning in rules.inversions:
        reason = say("Invert by blocks, through the Schur complement {}:", complement)
        lines = (line(complement, "=", meaning), line(sp.Inverse(names.get(matrix, matrix)), "=", inverse))
        steps.append(Step(BLOCKS, "block inverse", reason, lines, evidence=Evidence.PROVED))
    if products := tuple(line(whole.xreplace(names), "=", value) for whole, value in rules.determinants.items()):
        reason = say("The determinant is that of one block, times that of its Schur complement:")
        steps.append(Step(BLOCKS, "block determinant", reason, products, evidence=Evidence.PROVED))
    joint = write.plain(found.model.log_density)
    data = sp.Tuple(*(write.whole(v.symbol) for v in found.partition.model.data))
    expanded = line(sp.log(Call(write.f, data, sp.Tuple())), "=", joint)
    steps = [_with_ones(step, found.partition.ones) for step in steps]
    return [
        *steps,
        Step(BLOCKS, "block product", ("Multiply out the blocks:",), (expanded,)),
    ]
