"""The Cramer-Rao bound on a sheet, and the distribution of the estimates in large samples."""

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Delta, free_indices
from symgen.algebra.matrices import Mat, product
from symgen.algebra.nodes import holds, size
from symgen.derive.information.forms import Forms, outside
from symgen.derive.information.steps import score_name
from symgen.model.model import Variable
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.written import AsMatrix, Bracketed, Call, Covariance, Expected, Factors, InOrder, Partial, Variance
from symgen.solve.information.bound import delta_method

BOUND = "The Cramér–Rao bound"
LARGE = "Large samples"
_TILDE = "A marked tilde stands for an approximate distribution"


def normal_distribution(mean: sp.Basic, variance: sp.Basic) -> sp.Expr:
    return Call(sp.Symbol("cal_N"), sp.Tuple(mean, variance), sp.Tuple())


def _inverse(forms: Forms) -> sp.Expr:
    """Of the sample's information."""
    length = sp.Symbol("length")
    return 1 / forms.sample_name if forms.is_one_number else sp.Inverse(AsMatrix(forms.sample_name, length, length))


def _at_the_ends(forms: Forms) -> list[Variable]:
    """The parameters that move an end of the support."""
    ends = sp.Tuple(*(variable.space.end(side) for variable, side in forms.write.model.moving_ends()))
    return [variable for variable in forms.params if holds(ends, [variable.symbol])]


def why_irregular(forms: Forms) -> str:
    """Empty where the bound applies."""
    if forms.information.regular:
        return ""
    moving = " and ".join(variable.name for variable in _at_the_ends(forms))
    cause = f"the support depends on {moving}" if moving else "a parameter moves a jump of the density"
    return (
        f"The Cramér-Rao bound does not apply, and information does not add up over a sample: {cause}, "
        f"so the derivative cannot pass under the integral. Fix {moving or 'that parameter'} with family.fix "
        "for a bound on the other parameters, or use fit.interval()."
    )


def bound_steps(forms: Forms) -> list[Step]:
    if not forms.information.regular:
        return [_no_bound(forms)]
    estimator, inverse = sp.Symbol(forms.write.names.kept("estimator", "T", "U", "V")), _inverse(forms)
    if forms.is_one_number:
        bound = forms.entry_bound(forms.params[0])
        shown = line(Variance(estimator), ">=", inverse, *(() if bound is None else ("=", bound)))
        words = (
            "For a function of the parameter, the same argument multiplies the bound by the square of its derivative."
        )
        box = result_step(BOUND, "bound", "Dividing,", [shown])
        return [*_inequality(forms, estimator), box, Step(BOUND, "of a function", (words,))]
    steps, matrix = _matrix_inequality(forms, estimator), forms.bound_matrix
    if isinstance(matrix, sp.MatrixBase) and not matrix.is_diagonal() and sum(map(size, matrix)) < 45 * matrix.rows:
        steps.append(
            Step(
                BOUND,
                "inverse",
                ("No score is a combination of the others, so the determinant is positive. The inverse is",),
                (line(matrix),),
            )
        )
    if lines := [shown for variable in forms.params for shown in _diagonal_block(forms, variable, estimator)]:
        has_blocks = any(isinstance(shown.terms[0], Covariance) for shown in lines)
        sense = "One matrix exceeds another if the difference is positive semidefinite. " if has_blocks else ""
        lead: Prose = ("So" if has_blocks and len(forms.params) == 1 else "On the diagonal,",)
        if any(variable.space.definite for variable in forms.params):
            steps += _of_symmetric(forms)
            lead = ("So",)
        steps.append(result_step(BOUND, "bound", say("{}{}", sense, lead), lines))
    grad = sp.MatrixSymbol(forms.write.names.kept("gradient", "G", "H"), _inverse(forms).rows, 1)
    of_function = say(
        "The mean of an unbiased estimator of a function with the gradient {} changes at the rate {}. So the same "
        "argument gives it the bound {}.",
        grad,
        _form(grad.T, sp.MatrixSymbol(forms.write.names.kept("change", "h", "e", "g"), grad.rows, 1)),
        _form(grad.T, _inverse(forms), grad),
    )
    steps.append(Step(BOUND, "of a function", of_function))
    if len(lines) < len(forms.params):
        words = f"The {'rest of the ' if lines else ''}matrix is inverted numerically."
        steps.append(Step(BOUND, "numerical inverse", (words,), detail=Detail.BRIEF))
    return steps


def _of_symmetric(forms: Forms) -> list[Step]:
    """The bound for one entry of each symmetric matrix."""
    u, steps = sp.MatrixSymbol(forms.write.names.kept("combination", "u", "c", "v"), _inverse(forms).rows, 1), []
    for variable in (v for v in forms.params if v.space.definite and v in forms.bound.factors):
        factors = [outside(forms.mean(own)) for own in forms.bound.factors[variable][:2]]
        (left_scale, left), (right_scale, right) = factors
        scale, (j, k) = left_scale * right_scale / forms.write.n, forms.places(variable)
        words = say(
            "Inverting factor by factor, the inverse has the block {} for {}. To pick out "
            "the entry {}, let {} have a half there and a half at {}, or a one if {}. Its quadratic form then has four "
            "terms, equal in pairs; on the diagonal they merge into one:",
            Factors(scale, sp.KroneckerProduct(left, right)), forms.write.plain(variable.symbol),
            sp.Tuple(j + 1, k + 1), u,
            sp.Tuple(k + 1, j + 1), line(j + 1, "=", k + 1),
        )  # fmt: skip
        pairs = (MatrixElement(left, j, a) * MatrixElement(right, k, b) for a, b in ((j, k), (k, j)))
        total = Factors(scale, sp.Rational(1, 4), Bracketed(InOrder(*(2 * own for own in pairs))))
        steps.append(Step(BOUND, "one entry", words, (line(_form(u.T, _inverse(forms), u), "=", total),)))
    return steps


def _matrix_inequality(forms: Forms, estimator: sp.Symbol) -> list[Step]:
    write, length = forms.write, _inverse(forms).rows
    is_held = write.model.constraints or any(variable.space.definite for variable in forms.params)
    letters = (("total", "U", "W"), ("combination", "u", "c", "v"), ("change", "h", "e", "g"))
    total, u, h = (sp.MatrixSymbol(write.names.kept(*own), length, 1) for own in letters)
    t, information = sp.MatrixSymbol(estimator.name, length, 1), AsMatrix(forms.sample_name, length, length)
    along, score, spread = _form(u.T, t), _form(h.T, total), _form(h.T, information, h)
    opening = say(
        "Suppose that there is an unbiased estimator of every entry of the parameters, and list them in a vector "
        "{}. Let {} be the sum of the "
        "scores. Move the parameters along {} {}. The sample's density then changes at the rate of that density times "
        "{}, which has mean zero. So for any vector {}, differentiating the mean of {} under the {} sign gives {}. By "
        "the Cauchy–Schwarz inequality,",
        t, total, "an allowed change" if is_held else "a vector", h, score, u, along, _sign(forms),
        line(_form(u.T, h), "=", Expected(Factors(along, score)), "=", Covariance(sp.Tuple(along, score))),
    )  # fmt: skip
    lines = (line(_form(u.T, h) ** 2, "<=", Variance(along) * Variance(score), "=", Factors(Variance(along), spread)),)
    best, bound = _best_change(forms, u, h)
    closing = line(Variance(along), ">=", _form(u.T, _inverse(forms), u))
    return [
        Step(BOUND, "inequality", opening, lines, detail=Detail.BRIEF),
        *best,
        Step(BOUND, "best", bound, (closing,)),
    ]


def _form(*factors: sp.Expr) -> sp.Expr:
    return sp.Trace(sp.MatMul(*factors))


def _sign(forms: Forms) -> str:
    return "summation" if all(variable.space.discrete for variable in forms.write.model.data) else "integral"


def _best_change(forms: Forms, u: sp.MatrixSymbol, h: sp.MatrixSymbol) -> tuple[list[Step], Prose]:
    """Any steps that find it, and the words that lead to the bound."""
    write, constraints = forms.write, forms.write.model.constraints
    choice = line(h, "=", sp.MatMul(_inverse(forms), u))
    if not constraints:
        factor, change = (sp.MatrixSymbol(letter, 2, 2) for letter in "PM")
        symmetric = say(
            "An allowed change of a symmetric matrix is symmetric. Suppose that its estimator is too. Averaging "
            "the entries of {} across the diagonal then changes neither side above. So from here on we take that "
            "vector, and any gradient, to be symmetric in the same way. A Kronecker "
            "product is inverted factor by factor, and {} takes the entries of {} to those of {}, which keeps "
            "symmetry. So the choice that follows is allowed. ",
            u, sp.KroneckerProduct(factor, factor), change, sp.MatMul(factor, change, factor.T),
        )  # fmt: skip
        words = say(
            "Provided that the information has an inverse, take {}. Both {} and the last factor are then the same "
            "quadratic form, which leaves",
            choice,
            _form(u.T, h),
        )
        return [], (symmetric if any(variable.space.definite for variable in forms.params) else ()) + words
    if constraints[1:] or free_indices(constraints[0].excess):
        return [], say("Take {}, with the inverse taken over the allowed changes. That leaves", choice)
    inverse = sp.MatrixSymbol(write.names.kept("free inverse", "B", "C", "M"), u.rows, u.rows)
    normal = sp.MatrixSymbol(write.names.kept("normal", "a", "c", "v"), u.rows, 1)
    taken = sp.MatMul(-1 / _form(normal.T, inverse, normal), inverse, normal, normal.T, inverse)
    reason = say(
        "A change is allowed if {}, where {} is the gradient of the constraint. With {} for the plain inverse of the "
        "information, we would like {}, which may not be allowed. So subtract the multiple of {} that makes it so. "
        "From here on, the inverse means the matrix that takes {} to that change:",
        line(_form(normal.T, h), "=", 0), normal, inverse, line(h, "=", sp.MatMul(inverse, u)),
        sp.MatMul(inverse, normal), u,
    )  # fmt: skip
    steps = [Step(BOUND, "constrained inverse", reason, (line(_inverse(forms), "=", sp.MatAdd(inverse, taken)),))]
    (variable, *others), block = forms.params, next(iter(forms.information.means.values()))
    diagonal = block.closed.xreplace(dict.fromkeys(block.closed.atoms(Delta), sp.S.One))
    is_diagonal = block.open == 0 and block.closed.xreplace(dict.fromkeys(block.closed.atoms(Delta), sp.S.Zero)) == 0
    if not others and is_diagonal and not write.model.given and free_indices(diagonal) == free_indices(variable.symbol):
        entries = forms.mean(1 / (forms.n * diagonal)), write.plain(derivative(constraints[0].excess, variable.symbol))
        words = say(
            "Here {} is diagonal, with the entries {}, and {} has the entries {}. So {} has the entries {}{}.",
            inverse, entries[0], normal, entries[1], sp.MatMul(inverse, normal), entries[0] * entries[1],
            say(", which add up to {}", line(_form(normal.T, inverse, normal), "=", 1 / write.n))
            if variable.space.simplex and entries[0] * write.n == write.plain(variable.symbol) else (),
        )  # fmt: skip
        steps.append(Step(BOUND, "parts", words))
    return steps, say(
        "Take that change, {}. The information times it is {} less a multiple of {}, so the last factor equals {}. "
        "That leaves",
        choice,
        u,
        normal,
        _form(u.T, h),
    )


def _inequality(forms: Forms, estimator: sp.Symbol) -> list[Step]:
    write = forms.write
    theta, total = write.plain(forms.params[0].symbol), sp.Symbol(write.names.kept("total", "U", "W"))
    opening = say(
        "Let {} be an unbiased estimator of {}, and let {} be the sum of the scores, with mean zero and variance {}. "
        "The derivative of the sample's density is that density times {}. So differentiate {} under the {} sign, and "
        "use the Cauchy–Schwarz inequality:",
        estimator,
        theta,
        total,
        forms.sample_name,
        total,
        line(Expected(estimator), "=", theta),
        _sign(forms),
    )
    covariance = Covariance(sp.Tuple(estimator, total))
    lines = (
        line(1, "=", Partial(Expected(estimator), theta), "=", Expected(estimator * total), "=", covariance),
        line(1, "=", covariance**2, "<=", Variance(estimator) * forms.sample_name),
    )
    return [Step(BOUND, "inequality", opening, lines, detail=Detail.BRIEF)]


def _diagonal_block(forms: Forms, variable: Variable, estimator: sp.Symbol) -> list[Line]:
    """Empty where it has no closed form."""
    if variable in forms.bound.factors and (matrix := forms.bound.variance(variable)) is not None:
        name = sp.IndexedBase(estimator.name)[forms.label(variable)] if forms.params[1:] else estimator
        return [line(Covariance(name), ">=", forms.mean(product(1 / forms.n, matrix)))]
    if (bound := forms.entry_bound(variable)) is None:
        return []
    return [line(Variance(sp.IndexedBase(estimator.name)[forms.entry(variable)]), ">=", bound)]


def _no_bound(forms: Forms) -> Step:
    write, information, moving = forms.write, forms.information, _at_the_ends(forms)
    cause: Prose = ("a parameter moves a jump of the density",)
    if moving:
        cause = say("the support depends on {}", listing([write.plain(variable.symbol) for variable in moving]))
    means = {
        v: information.expectations.of(information.scores[v])
        for v in moving or forms.params
        if not isinstance(v.symbol, Mat)
    }
    lines = [line(Expected(score_name(forms, v)), "=", write.plain(m), "!=", 0) for v, m in means.items() if m]
    reason = say(
        "The bound does not apply. Its proof differentiates under the integral sign, but here {}. {}",
        cause,
        "Indeed the score does not even have mean zero:" if lines else "",
    )
    return Step(BOUND, "no bound", reason, tuple(lines), detail=Detail.BRIEF)


def large_sample_steps(forms: Forms, targets: list[sp.Expr] | None) -> list[Step]:
    """One of the targets serves as an example of the delta method. With None there is no example."""
    write, model = forms.write, forms.write.model
    if not forms.information.regular:
        words = (
            "The theorem that estimates are normal in large samples also differentiates under the integral sign, so "
            "it does not apply here."
        )
        return [Step(LARGE, "no normal distribution", (words,))]
    lines = []
    for variable in forms.params:
        hat, true = forms.entry(variable, model.parameters), forms.entry(variable)
        variance, centre = forms.entry_bound(variable, factor=sp.S.One if model.given else forms.n), sp.S.Zero
        if variable in forms.bound.factors and (matrix := forms.bound.variance(variable)) is not None:
            hat, true, centre = write.hat(variable.symbol), write.plain(variable.symbol), write.zero(variable.symbol)
            variance = forms.mean(product(1 / forms.n, matrix) if model.given else matrix)
        if variance is None:
            continue
        if model.given:
            lines.append(line(hat, "approx distributed", normal_distribution(true, variance)))
        else:
            lines.append(
                line(sp.sqrt(write.n) * (hat - true), "to in distribution", normal_distribution(centre, variance))
            )
    if len(lines) < len(forms.params):
        hats, trues = ([write.whole(p, hats) for p in model.parameters] for hats in (model.parameters, ()))
        hat, true = (sp.Tuple(*group) if group[1:] else group[0] for group in (hats, trues))
        lines = [line(hat, "approx distributed", normal_distribution(true, _inverse(forms)))]
    reason = (
        "Suppose that the true parameters lie inside their spaces, and that the sample's information is finite "
        "and not singular"
        + (", and grows without limit with the sample" if model.given else "")
        + ". Then, under the usual "
        "regularity conditions, a theorem that we quote says that the maximum-likelihood estimate is consistent: it "
        "tends to the true value. It is also asymptotically normal, and reaches the bound in the limit. "
        + (
            _TILDE
            if lines[0].relations == ("approx distributed",)
            else "The marked arrow means convergence in distribution"
        )
        + ":",
    )
    return [
        Step(LARGE, "asymptotic distribution", reason, tuple(lines), detail=Detail.BRIEF),
        *_invariance(forms, targets),
    ]


def _invariance(forms: Forms, targets: list[sp.Expr] | None) -> list[Step]:
    write, model = forms.write, forms.write.model
    g = sp.Symbol(write.names.kept("function", "g", "h", "q"))
    plain, hat = (write.call(g, model.parameters, hats) for hats in ((), model.parameters))
    if forms.is_one_number:
        spread = Partial(g, write.plain(model.parameters[0])) ** 2 / forms.sample_name
        rule = say("its variance is about {}, which is also the bound for estimating {}", spread, plain)
    else:
        grad = sp.MatrixSymbol(write.names.kept("gradient", "G", "H"), _inverse(forms).rows, 1)
        rule = say("its variance is about {}, where {} is its gradient", sp.MatMul(grad.T, _inverse(forms), grad), grad)
    reason = say(
        "The estimate of a smooth function {} is {}. Where its derivative is not zero, by the delta method {}.",
        plain,
        hat,
        rule,
    )
    if targets is None:
        return [Step(LARGE, "delta method", reason)]
    examples = [target for target in targets if target not in model.parameters and size(target) < 20]
    for variable in (v for v in forms.params if v.symbol.is_commutative and v.space.low == 0):
        p = variable.symbol
        examples.append(sp.log(p / (variable.space.high - p)) if variable.space.high.is_finite else sp.log(p))
    for target in examples:
        if (variance := delta_method(forms.information, forms.bound, target)) is not None and size(variance) < 40:
            distribution = normal_distribution(forms.mean(target), forms.mean(variance / forms.n))
            example = line(forms.mean(target, model.parameters), "approx distributed", distribution)
            return [
                Step(
                    LARGE,
                    "delta method",
                    (*reason, f" {'' if model.given else f'{_TILDE}. '}For example, in large samples,"),
                    (example,),
                )
            ]
    return [Step(LARGE, "delta method", reason)]
