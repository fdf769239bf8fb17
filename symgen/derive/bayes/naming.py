"""The customary names of a prior, a posterior and a predictive distribution. They are for display only.

Each name carries the log-density that it claims, which the checker compares with the derived one.
"""

from collections.abc import Callable, Iterator

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import free_indices
from symgen.algebra.integrals.gaussian import stated_normal
from symgen.algebra.integrals.integrand import Integrand, Stated
from symgen.algebra.integrals.matching import square_in
from symgen.algebra.logs import as_gammas, expand_logs, gather_logs
from symgen.algebra.matrices import Mat, inverse, is_column, is_matrix, product
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import Variable
from symgen.record.writer import Writer
from symgen.record.written import Call, Keyword, Named, Words


def name_of(stated: Stated) -> sp.Expr:
    """Gamma(a, rate = b), which stands for the log-density that it claims."""
    *shown, last = (_without_double_inverse(argument) for argument in stated.arguments)
    if stated.letter:
        return Named(Call(sp.Symbol(stated.letter), sp.Tuple(*shown, last), sp.Tuple()), stated.log_density)
    shown.append(Keyword(Words(stated.last_role), last) if stated.last_role else last)
    head = Words(stated.name[0].upper() + stated.name[1:])
    return Named(Call(head, sp.Tuple(*shown), sp.Tuple()), stated.log_density)


def _without_double_inverse(argument: sp.Expr) -> sp.Expr:
    is_double = isinstance(argument, sp.Inverse) and isinstance(argument.arg, sp.Inverse)
    return argument.arg.arg if is_double else argument


def stated_stage(
    write: Writer, stage: Integrand, written: Callable[[sp.Expr], sp.Expr]
) -> tuple[sp.Expr, sp.Expr, Stated] | None:
    """The function of the parameter that has a named distribution, its derived log-density, and that name."""
    x, log_density, indices = write.plain(stage.variable), stage.log_density, free_indices(stage.variable)
    constants, subject = list(stage.constants.values()), write.whole(stage.variable) if stage.space.simplex else x
    if stage.is_square and isinstance(stage.variable, Mat):
        centre = write.zero(stage.variable) if constants[2] == 0 else written(constants[2])
        spread = inverse(product(constants[1], constants[0])) if is_column(stage.variable) else None
        stated = None if spread is None else stated_normal(x, centre, written(spread))
    elif stage.is_square and stage.inner == stage.variable:
        stated = stated_normal(x, written(constants[1]), written(1 / constants[0]))
    else:
        a, *rest = map(written, constants)
        if own := stage.stated_variable(x, a, *rest):
            stated = own
        elif stage.space.simplex and not (isinstance(a, sp.Indexed) and len(indices) == 1):
            stated = None
        elif isinstance(stage.variable, Mat) or stage.space.simplex:
            stated, indices = stage.stated(x, a, *rest), ()
        else:
            subject = write.plain(stage.inner)
            stated = stage.stated(subject, a, *rest) if stage.log_jacobian == 0 or not indices else None
            log_density -= stage.log_jacobian
    if stated and indices:
        limits = ((write.plain(index), 1, write.plain(index.size)) for index in indices)
        stated = stated._replace(log_density=sp.Sum(stated.log_density, *limits))
    return stated and (subject, write.mean(log_density), stated)


def candidates(write: Writer, log_density: sp.Expr, new: Variable, signs: Signs) -> Iterator[Stated]:
    """The named distributions that a density of one variable looks like. Only a comparison tells if one is it."""
    x, shown, space = new.symbol, write.plain(new.symbol), new.space

    def written(*values: sp.Expr) -> list[sp.Expr]:
        return [write.plain(value if is_matrix(value) else simplified(value, signs)) for value in values]

    if space == Real and not new.indices and (square := square_in(log_density, x, signs)):
        yield stated_normal(shown, *written(square.centre, square.covariance))
    if not x.is_Symbol or space.categorical:
        return
    if space.discrete and (space.low, space.high) == (0, 1):
        (p,) = written(exponentiated(log_density.xreplace({x: sp.S.One})))
        yield Stated("Bernoulli", (p,), None, shown * sp.log(p) + (1 - shown) * sp.log(1 - p))
    terms = [t for t in sp.Add.make_args(gather_logs(expand_logs(as_gammas(log_density), signs))) if t.has(x)]
    if space.discrete:
        shapes = [term.args[0] for term in terms if isinstance(term, sp.loggamma)]
        rising, falling = ([s - side * x for s in shapes if not (s - side * x).has(x)] for side in (1, -1))
        if rising and falling:
            m, a, b = written(space.high, rising[0], falling[0] - space.high)
            betas = sp.beta(a + shown, b + m - shown, evaluate=False) / sp.beta(a, b, evaluate=False)
            yield Stated("beta-binomial", (m, a, b), None, sp.log(sp.binomial(m, shown) * betas))
        elif rising:
            slope = derivative(sp.Add(*(term for term in terms if not term.has(sp.loggamma))), x)
            r, p = written(rising[0], 1 - exponentiated(slope))
            ways = sp.loggamma(r + shown) - sp.loggamma(r) - sp.loggamma(shown + 1)
            words = (
                ", of the failures before a given number of successes. Its arguments are that number, which need not "
                "be whole, and the probability of a success"
            )
            claimed = ways + r * sp.log(p) + shown * sp.log(1 - p)
            yield Stated("negative binomial", (r, p), None, claimed, convention=words)
    elif len(terms) == 1 and isinstance(log := terms[0].as_independent(x)[1], sp.log):
        power, inside = -terms[0] / log, log.args[0]
        slope, curvature = derivative(inside, x), derivative(derivative(inside, x), x)
        if curvature == 0 and space.low == 0:
            a, b = written(power - 1, inside.xreplace({x: sp.S.Zero}) / slope)
            words = ", a Pareto distribution shifted to start at zero"
            claimed = sp.log(a / b) - (a + 1) * sp.log(1 + shown / b)
            yield Stated("Lomax", (a, b), "scale", claimed, convention=words)
        elif curvature != 0 and not curvature.has(x) and space == Real:
            centre, freedom = (
                simplified(-slope.xreplace({x: sp.S.Zero}) / curvature, signs),
                multiplied_out(2 * power - 1),
            )
            nu, m, s2 = written(freedom, centre, 2 * inside.xreplace({x: centre}) / (curvature * freedom))
            constant = sp.loggamma((nu + 1) / 2) - sp.loggamma(nu / 2) - sp.log(sp.pi * nu * s2) / 2
            kernel = (nu + 1) / 2 * sp.log(1 + (shown - m) ** 2 / (nu * s2))
            words = ", by its degrees of freedom, centre and squared scale"
            yield Stated("Student t", (nu, m, s2), "squared scale", constant - kernel, convention=words)
