"""The first section of a sheet: the density, its support and its parameters."""

from functools import partial

import numpy as np
import sympy as sp

from symgen.algebra.matrices import Mat
from symgen.algebra.spaces import Space
from symgen.algebra.tails import Phi
from symgen.derive.likelihood.tails import tail_steps
from symgen.model.model import Constraint, Variable
from symgen.model.reading import exact
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import Arrays, AsMatrix, Call, Given, WholeNumbers

MODEL = "The model"
MAX_ENTRIES_SHOWN = 16
_FUNCTIONS = {
    sp.besseli: " The density uses a modified Bessel function of the first kind.",
    sp.besselk: " The density uses a modified Bessel function of the second kind.",
    sp.zeta: " The density uses the zeta function.",
}


def _shown(write: Writer, variable: Variable, row: bool) -> sp.Basic:
    if row and variable.indices and variable in write.model.columns:
        return sp.IndexedBase(variable.name)[write.i]
    return write.row(variable.symbol) if row and not variable.indices else write.whole(variable.symbol)


def density_call(write: Writer, row: bool = False) -> sp.Expr:
    shown = partial(_shown, write, row=row)
    model = write.model
    data = sp.Tuple(*map(shown, model.data))
    if model.given:
        data = sp.Tuple(Given(data, *map(shown, model.given)))
    return Call(write.f, data, sp.Tuple(*map(shown, model.params)))


def model_steps(write: Writer) -> list[Step]:
    return [
        *tail_steps(write, MODEL),
        Step(MODEL, "density", _sampling(write), (_formula(write),), detail=Detail.BRIEF),
        Step(MODEL, "spaces", _spaces(write) + _glossary(write), detail=Detail.BRIEF),
    ]


def _sampling(write: Writer) -> Prose:
    model = write.model
    kind = "probability mass function" if all(v.space.discrete for v in model.data) else "density"
    kind = kind if model.family.normalised else "likelihood term"
    data = listing([_shown(write, variable, row=True) for variable in model.data])
    opening = say("We observe {} for {}", data, line(write.i, "in", WholeNumbers(1, write.n)))
    if not model.given:
        return say("{}, independently, each with the {}", opening, kind)
    # The likelihood is the same where a covariate is the row before, though the rows are then not independent.
    given = listing([_shown(write, variable, row=True) for variable in model.given])
    return say(
        "{}, each with {}. We condition on the latter, and treat the observations as independent, with the {}",
        opening,
        given,
        kind,
    )


def _formula(write: Writer) -> Line:
    model = write.model
    if model.density is None:
        return line(sp.log(density_call(write)), "=", write.plain(model.log_density))
    return line(density_call(write), "=", write.plain(model.density))


def _spaces(write: Writer) -> Prose:
    model = write.model
    where = say("for {}.", ranges_of(write, model.data, model.data_constraints))
    for variables, constraints, one, many in (
        (model.params, model.constraints, "The parameter is", "The parameters are"),
        (model.given, (), "The covariate is", "The covariates are"),
        (model.known, (), "The known constant is", "The known constants are"),
    ):
        if variables:
            several = variables[1:] or variables[0].indices
            where += say(" {} {}.", many if several else one, ranges_of(write, variables, constraints))
    for variable in (variable for variable in model.known if variable.name in model.family.values):
        value = np.asarray(model.family.values[variable.name])
        if value.ndim <= 2 and value.size <= MAX_ENTRIES_SHOWN:
            where += say(
                " Here {}.",
                line(
                    write.whole(variable.symbol),
                    "=",
                    _literal(value, variable) if value.ndim else exact(sp.Float(float(value))),
                ),
            )
    if angles := [write.plain(v.symbol) for v in model.variables if v.space.circular]:
        where += say(" Here {} {}.", listing(angles), "are angles" if angles[1:] else "is an angle")
    letters = {write.plain(index): write.plain(index.size) for v in model.variables for index in v.indices}
    if letters:
        spans = listing([line(letter, "in", WholeNumbers(1, size)) for letter, size in letters.items()])
        where += say(" Throughout, {}.", spans)
    return where


def _literal(value: np.ndarray, variable: Variable) -> sp.Basic:
    if value.ndim == 2 and 1 not in value.shape:
        return sp.ImmutableMatrix(value)
    entries = sp.Tuple(*map(sp.Float, value.ravel()))
    is_column = isinstance(variable.symbol, Mat) and variable.public.shape[1] == 1
    return sp.Transpose(AsMatrix(entries, 1, len(entries))) if is_column else entries


def _glossary(write: Writer) -> Prose:
    """What the less common functions in the density are."""
    log_density = write.model.log_density
    words: Prose = tuple(sentence for function, sentence in _FUNCTIONS.items() if log_density.has(function))
    if log_density.has(Phi):
        z, t = (sp.Symbol(write.names.kept(role, *names)) for role, names in (("argument", "zuv"), ("dummy", "tuv")))
        bell = line(write.bell(z), "=", sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi))
        words += say(" Here {} and {}.", bell, line(Phi(z), "=", sp.Integral(write.bell(t), (t, -sp.oo, z))))
    return words


def equality(write: Writer, constraint: Constraint) -> Line:
    moving, fixed = sp.sift(
        sp.Add.make_args(constraint.excess),
        lambda term: any(symbol.name == v.name for symbol in term.free_symbols for v in constraint.variables),
        binary=True,
    )
    return line(write.plain(sp.Add(*moving)), "=", write.plain(-sp.Add(*fixed)))


def ranges_of(write: Writer, variables: tuple[Variable, ...], constraints: tuple[Constraint, ...]) -> Prose:
    ranges = listing([_range(write, variable) for variable in variables])
    return ranges + (say(", with {}", listing([equality(write, c) for c in constraints])) if constraints else ())


def _range(write: Writer, variable: Variable) -> Line | Prose:
    element, space = write.plain(variable.symbol), variable.space.map(write.plain)
    is_bounded = space.step is None and not (space.low.is_infinite or space.high.is_infinite or space.simplex)
    if variable.symbol.is_commutative and is_bounded and variable not in write.model.data:
        return line(element, "in", sp.Interval(space.low, space.high, space.low_open, space.high_open))
    if variable.symbol.is_commutative:
        return membership(element, space)
    array = line(element, "in", Arrays(sp.S.Reals, *map(write.plain, variable.shape)))
    if space.definite:
        return say("a symmetric positive definite {}", array)
    entry = sp.IndexedBase(variable.name)[
        *(sp.Symbol(write.names.kept(k, "jk"[k])) for k in range(len(variable.shape)))
    ]
    return array if space == Space() else say("{} with {}", array, membership(entry, space))


def membership(element: sp.Basic, space: Space) -> Line:
    """`sigma > 0`, `0 <= p <= 1`, `x in {0, 1}`."""
    low, high = space.low, sp.oo if space.simplex else space.high
    below, above = ("<" if is_open else "<=" for is_open in (space.low_open, space.high_open))
    if space.members:
        return line(element, "in", sp.FiniteSet(*space.members))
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
