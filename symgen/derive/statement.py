"""The first section of a sheet: the density, its support and its parameters."""

import sympy as sp

from symgen.algebra.spaces import Space
from symgen.algebra.tails import Phi
from symgen.model.model import Constraint, Variable
from symgen.model.steps import Detail, Line, Prose, Step, line, listing, say
from symgen.model.writer import Writer
from symgen.model.written import Arrays, Call, WholeNumbers

MODEL = "The model"


def density_call(write: Writer, row: bool = False) -> sp.Expr:
    def shown(variable: Variable) -> sp.Basic:
        if row and variable.indices and variable in write.model.columns:
            return sp.IndexedBase(variable.name)[write.i]
        return write.row(variable.symbol) if row and not variable.indices else write.whole(variable.symbol)

    model = write.model
    return Call(write.f, sp.Tuple(*map(shown, model.data)), sp.Tuple(*map(shown, model.given + model.params)))


def model_steps(write: Writer) -> list[Step]:
    model = write.model
    kind = "probability mass function" if all(v.space.discrete for v in model.data) else "density"
    reason = say(
        "We observe {} for {}, {}, each with the {}",
        listing(density_call(write, row=True).args[1]),
        line(write.i, "in", WholeNumbers(1, write.n)),
        "independently given the covariates" if model.given else "independently",
        kind if model.family.normalised else "likelihood term",
    )
    if model.density is None:
        formula = line(sp.log(density_call(write)), "=", write.plain(model.log_density))
    else:
        formula = line(density_call(write), "=", write.plain(model.density))
    where = say("for {}.", _ranges(write, model.data, model.data_constraints))
    for variables, constraints, one, many in (
        (model.params, model.constraints, "The parameter is", "The parameters are"),
        (model.given, (), "Each row comes with its covariate", "Each row comes with its covariates"),
        (model.known, (), "We know the constant", "We know the constants"),
    ):
        if variables:
            several = variables[1:] or variables[0].indices
            where += say(" {} {}.", many if several else one, _ranges(write, variables, constraints))
    if angles := [write.plain(v.symbol) for v in model.variables if v.space.circular]:
        where += say(" Here {} {}.", listing(angles), "are angles" if angles[1:] else "is an angle")
    if model.log_density.has(Phi):
        z, t = (sp.Symbol(write.names.kept(role, *names)) for role, names in (("argument", "zuv"), ("dummy", "tuv")))
        tail = sp.Integral(sp.exp(-(t**2) / 2), (t, -sp.oo, z)) / sp.sqrt(2 * sp.pi)
        where += say(" Here {}.", line(Phi(z), "=", tail))
    letters = {write.plain(index): write.plain(index.size) for v in model.variables for index in v.indices}
    if letters:
        spans = listing([line(letter, "in", WholeNumbers(1, size)) for letter, size in letters.items()])
        where += say(" Throughout, {}.", spans)
    return [
        Step(MODEL, "density", reason, (formula,), detail=Detail.BRIEF),
        Step(MODEL, "spaces", where, detail=Detail.BRIEF),
    ]


def equality(write: Writer, constraint: Constraint) -> Line:
    moving, fixed = sp.sift(
        sp.Add.make_args(constraint.excess),
        lambda term: any(symbol.name == v.name for symbol in term.free_symbols for v in constraint.variables),
        binary=True,
    )
    return line(write.plain(sp.Add(*moving)), "=", write.plain(-sp.Add(*fixed)))


def _ranges(write: Writer, variables: tuple[Variable, ...], constraints: tuple[Constraint, ...]) -> Prose:
    ranges = listing([_range(write, variable) for variable in variables])
    return ranges + (say(", with {}", listing([equality(write, c) for c in constraints])) if constraints else ())


def _range(write: Writer, variable: Variable) -> Line | Prose:
    element, space = write.plain(variable.symbol), variable.space.map(write.plain)
    if variable.symbol.is_commutative:
        return _membership(element, space)
    array = line(element, "in", Arrays(sp.S.Reals, *map(write.plain, variable.shape)))
    if space.definite:
        return say("a symmetric positive definite {}", array)
    entry = sp.IndexedBase(variable.name)[
        *(sp.Symbol(write.names.kept(k, "jk"[k])) for k in range(len(variable.shape)))
    ]
    return array if space == Space() else say("{} with {}", array, _membership(entry, space))


def _membership(element: sp.Basic, space: Space) -> Line:
    """`sigma > 0`, `0 <= p <= 1`, `x in {0, 1}`."""
    low, high = space.low, sp.oo if space.simplex else space.high
    below, above = ("<" if is_open else "<=" for is_open in (space.low_open, space.high_open))
    if space.step is not None:
        if space.step == 1 and not (high - low in (1, 2) and low.is_number):
            return line(element, "in", WholeNumbers(low, high))
        points = sp.Range(low, high + space.step, space.step)
        return line(element, "in", sp.FiniteSet(*points) if (high - low).is_Integer and len(points) < 8 else points)
    if low.is_infinite:
        return line(element, "in", sp.S.Reals) if high.is_infinite else line(element, above, high)
    if high.is_infinite:
        return line(element, below.replace("<", ">"), low)
    return line(low, below, element, above, high)
