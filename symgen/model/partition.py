"""A joint family in two parts: the target, and the rest of the observation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from numbers import Integral
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.blocks import BlockRules
from symgen.algebra.matrices import normal
from symgen.algebra.spaces import PositiveDefinite, Real, Space
from symgen.model.family import ROLES, Family
from symgen.model.model import FamilyModel, model_of
from symgen.model.translate import Translator, works_by_entry
from symgen.model.unit_axes import with_named_lengths
from symgen.runtime.conditional.parts import REST, TARGET, BlockOf, Cut
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import name_of

_REMEDY = "Name an observed variable; or, for one observed vector, give a position, a slice, a list or a column name."


@dataclass(frozen=True)
class Partition:
    model: FamilyModel
    """The joint, with the target a variable of its own, and no block matrix."""
    target: str
    stacked: sp.Expr
    """The user's formula in the variables of `model`, with any block matrices still in it."""
    blocks: BlockRules | None = None
    meanings: Mapping[sp.Expr, sp.Expr] = field(default_factory=dict)
    """What each Schur complement stands for."""
    cut: Cut | None = None
    """Where the user has one vector: which of its entries are the target."""
    splits: Mapping[sp.MatrixSymbol, sp.BlockMatrix] = field(default_factory=dict)
    ones: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    """The lengths that are symbols only to the algebra. They are written, and evaluated, as 1."""


class _Fresh:
    def __init__(self, family: Family) -> None:
        self.taken = {name_of(key) for role in (*ROLES, "sizes") for key in getattr(family, role)}

    def __call__(self, *wishes: str) -> str:
        name = next(n for n in chain(wishes, (f"{wishes[0]}{k}" for k in count(1))) if n not in self.taken)
        self.taken.add(name)
        return name


def partition_of(joint: Family, target: Any) -> Partition:
    first, *others = joint.data
    named = isinstance(target, str | sp.Symbol | sp.MatrixSymbol | sp.IndexedBase) and target in joint.data
    if others and named:
        return _by_name(joint, name_of(target))
    if others:
        raise SymgenError(
            f"The target is {target}, and the joint observes {listed([name_of(key) for key in joint.data])}. "
            "Name one of those as the target."
        )
    if named or not joint.shape_of(first):
        raise SymgenError(
            f"The joint observes only {first}, so nothing is left to predict it from. {_REMEDY} "
            "For a family with covariates in given, use sg.mle(family).compile().fit(...).predict(...)."
        )
    return _by_position(joint, first, target)


def _by_name(joint: Family, target: str) -> Partition:
    fresh = _Fresh(joint)
    formula, longer = with_named_lengths(joint.expression, joint.data, lambda: fresh("length"))
    if not longer:
        return _without_blocks(joint, target, fresh)
    roles = {role: {longer.get(key, key): space for key, space in getattr(joint, role).items()} for role in ROLES}
    found = _without_blocks(_like(joint, formula, **roles), target, fresh)
    ones = {size: sp.S.One for size in found.model.family.sizes if size not in joint.sizes}
    declared: dict[str, Any] = {
        role: tuple(replace(v, public=v.public.xreplace(ones)) for v in getattr(found.model, role))
        for role in (*ROLES, "sizes")
    }
    return replace(found, model=replace(found.model, **declared), stacked=joint.expression, ones=ones)


def _by_position(joint: Family, vector: Any, target: Any) -> Partition:
    """Reordering the entries reorders every array along the same axis, so the target can be taken to come last."""
    is_matrix = isinstance(vector, sp.MatrixSymbol) and vector.cols == 1 and not works_by_entry(joint.expression)
    if not is_matrix or joint.data[vector] != Real or joint.constraints or joint.given or vector.rows == 1:
        raise SymgenError(
            f"To be split, {vector} must be a real column MatrixSymbol that the density uses as a whole, with no "
            "constraints or covariates. Otherwise declare the target as a variable of its own."
        )
    fresh, length = _Fresh(joint), vector.rows
    fresh.taken -= {vector.name}
    letters = {REST: fresh("x", "u"), TARGET: fresh("y", "v")}
    sizes = {side: sp.Symbol(fresh(f"{length if length.is_Symbol else 'd'}_{name}")) for side, name in letters.items()}
    halves = {side: sp.MatrixSymbol(letters[side], sizes[side], 1) for side in letters}
    splits, parts = {vector: sp.BlockMatrix([[half] for half in halves.values()])}, {}
    roles: dict[str, dict[Any, Space]] = {"params": {}, "known": {}}
    for role, spaces in roles.items():
        for whole, space in getattr(joint, role).items():
            if not (isinstance(whole, sp.MatrixSymbol) and length in whole.shape):
                spaces |= {} if whole == length else {whole: space}
                continue
            rows, columns = ([REST, TARGET] if n == length else [""] for n in whole.shape)
            grid = {}
            for sides in ((row, column) for row in rows for column in columns):
                if not (space.definite and sides == (REST, TARGET)):
                    name = fresh(f"{whole.name}_{''.join(letters.get(side, '') for side in sides)}")
                    shape = (sizes.get(side, n) for side, n in zip(sides, whole.shape, strict=True))
                    grid[sides] = sp.MatrixSymbol(name, *shape)
                    spaces[grid[sides]] = Real if space.definite and sides[0] != sides[1] else space
                    axes = tuple(side for side, n in zip(sides, whole.shape, strict=True) if n != 1)
                    parts[name] = BlockOf(whole.name, axes, space.definite)
            blocks = [[grid[r, c] if (r, c) in grid else grid[c, r].T for c in columns] for r in rows]
            splits[whole] = sp.BlockMatrix(blocks)
    total = sp.Add(*sizes.values())
    resized = {sp.Identity(length): sp.Identity(total)} | ({length: total} if length.is_Symbol else {})
    stacked = joint.expression.xreplace(splits | resized)
    family = _like(joint, stacked, data=dict.fromkeys(halves.values(), Real), **roles)
    entries = _entries(target, vector)
    cut = Cut(vector.name, str(length), entries, letters[REST], tuple(map(str, sizes.values())), parts)
    if length.is_Integer and not cut.by_name:
        cut.places(int(length), None)
    return replace(_without_blocks(family, letters[TARGET], fresh), cut=cut, splits=splits)


def _entries(target: Any, vector: sp.MatrixSymbol) -> Any:
    """A position, a name, a slice, or a tuple of positions and names."""
    if isinstance(target, MatrixElement) and name_of(target.parent) == vector.name:
        target = target.i - vector.rows if target.i.has(vector.rows) and vector.rows.is_Symbol else target.i
    if isinstance(target, sp.MatrixSlice) and name_of(target.parent) == vector.name:
        start, stop, step = (end - vector.rows if end.free_symbols else end for end in target.rowslice)
        target = slice(start, stop or None, step)
    if isinstance(target, str):
        return target
    if isinstance(target, Integral) and not isinstance(target, bool):
        return int(target)
    if isinstance(target, slice):
        ends = (target.start, target.stop, target.step)
        if all(end is None or isinstance(end, Integral) for end in ends) and target.step != 0:
            return slice(*(None if end is None else int(end) for end in ends))
    elif hasattr(target, "__iter__") and not isinstance(target, sp.Basic):
        entries = tuple(_entries(entry, vector) for entry in target)
        if entries and all(isinstance(entry, int | str) for entry in entries):
            return entries
    raise SymgenError(f"The target {target} is no part of {vector}. {_REMEDY}")


def _without_blocks(joint: Family, target: str, fresh: _Fresh) -> Partition:
    formula = joint.expression
    if not formula.has(sp.BlockMatrix):
        return Partition(model_of(joint), target, formula)
    holding = [
        (stack, k)
        for stack in sorted(formula.atoms(sp.BlockMatrix), key=sp.default_sort_key)
        for k, block in enumerate(stack.blocks)
        if sorted(stack.blockshape) == [1, 2] and target in map(name_of, block.atoms(sp.MatrixSymbol))
    ]
    if not holding:
        raise SymgenError(
            f"The density has block matrices, and none is a column of two blocks with {target} in one. "
            "Stack the data as sp.BlockMatrix([[x], [y]])."
        )
    for matrix in (m for m in formula.atoms(sp.BlockMatrix) if m.blockshape == (2, 2)):
        above, below = matrix.blocks[0, 1], matrix.blocks[1, 0]
        if isinstance(above, sp.MatrixSymbol) and isinstance(below, sp.MatrixSymbol):
            raise SymgenError(
                f"The blocks {above} and {below} would not make a symmetric matrix. Write {above}.T for {below}."
            )
    stack, place = holding[0]
    sizes = stack.rowblocksizes if stack.blockshape[0] == 2 else stack.colblocksizes
    rules = BlockRules(sizes, place, lambda: fresh("S", "T"))
    expanded = rules.expanded(formula)
    complements = {inversion.complement: PositiveDefinite for inversion in rules.inversions}
    family = _like(joint, formula, known={**joint.known, **complements})
    # A block may now be in the formula only through its complement, and Family would call it idle.
    setattr(family, "log_density" if joint.density is None else "density", expanded)
    model = model_of(family)
    symbols = {variable.name: variable.symbol for variable in model.variables}
    translate = _MatrixTranslator(symbols, {})
    meanings = {symbols[i.complement.name]: translate.matrix(i.meaning) for i in rules.inversions}
    return Partition(model, target, formula, rules, meanings)


class _MatrixTranslator(Translator):
    def matrix(self, expr: sp.MatrixExpr) -> sp.Expr:
        return normal(self._matrix(expr, {}))


def _like(family: Family, formula: sp.Expr, **roles: Any) -> Family:
    spaces = {role: roles.get(role, getattr(family, role)) for role in ROLES}
    kind = "log_density" if family.density is None else "density"
    return Family(**{kind: formula}, **spaces, constraints=family.constraints, name=family.name, names=family.names)
