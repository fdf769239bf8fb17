"""The sheet from the score to the Cramer-Rao bound and the large-sample law."""

import sympy as sp

from symgen.algebra.matrices import Mat, is_column, product
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import holds, size
from symgen.derive.expectation_steps import expectation_steps, letters_explained
from symgen.derive.information_forms import Forms
from symgen.derive.statement import density_call, equality
from symgen.model.model import Variable
from symgen.model.steps import Detail, Evidence, Line, Prose, Step, line, listing, say
from symgen.model.written import AsMatrix, Call, Covariance, Expected, Partial, Variance
from symgen.solve.bound import delta_method
from symgen.solve.information import entry_of

SCORE = "The score"
INFORMATION = "Fisher information"
BOUND = "The Cramér–Rao bound"
LARGE = "Large samples"


def normal_law(mean: sp.Basic, variance: sp.Basic) -> sp.Expr:
    return Call(sp.Symbol("cal_N"), sp.Tuple(mean, variance), sp.Tuple())


def _inverse(forms: Forms) -> sp.Expr:
    """Of the sample's information."""
    alone, length = len(forms.params) == 1 and not forms.params[0].shape, sp.Symbol("length")
    return 1 / forms.sample_name if alone else sp.Inverse(AsMatrix(forms.sample_name, length, length))


def score_name(forms: Forms, variable: Variable, side: int = 0) -> sp.Expr:
    letter = forms.write.names.kept("score", "s", "U", "V")
    alone = len(forms.params) == 1 and not variable.indices
    return sp.Symbol(letter) if alone else sp.IndexedBase(letter)[forms.label(variable, side)]


def score_steps(forms: Forms) -> list[Step]:
    write, information = forms.write, forms.information
    log_f = sp.log(density_call(write))
    lines = []
    for variable, score in information.scores.items():
        score = gradient(information.log_density, variable.symbol) if isinstance(variable.symbol, Mat) else score
        slope = Partial(sp.log(write.f), write.plain(variable.symbol))
        lines.append(line(score_name(forms, variable), "=", slope, "=", write.plain(score)))
    where = (
        ", away from the kinks and jumps" if information.jumps else ", away from the kinks" * bool(information.kinks)
    )
    opening = Step(
        SCORE, "logarithm", ("For one observation,",), (line(log_f, "=", write.plain(information.log_density)),)
    )
    reason = f"The score is its {'gradient' if len(lines) > 1 or forms.params[0].shape else 'derivative'}{where}:"
    return [opening] * (write.model.density is not None) + [Step(SCORE, "score", (reason,), tuple(lines))]


def information_steps(forms: Forms) -> list[Step]:
    write, information = forms.write, forms.information
    blocks, density = information.upper, density_call(write)
    steps = expectation_steps(write, information.expectations, [block.integrand for block in blocks.values()])
    alone = len(blocks) == 1 and not forms.params[0].shape
    words = "The information of one observation is the expected " + (
        "square of the score" if alone else "outer product of the score"
    )
    words += ", given the covariates" * bool(write.model.given)
    if information.by_curvature:
        words += ". The density is smooth and its support is fixed, so that is minus the expected " + (
            "second derivative:" if alone else "matrix of second derivatives:"
        )
    else:
        words += ". Second derivatives would miss the kinks, so we take it as it stands:" if information.kinks else ":"
    lines = [shown for first, second in blocks for shown in _block_lines(forms, first, second, density)]
    only = len(blocks) == 1
    detail = Detail.BRIEF if only else Detail.NORMAL
    steps.append(
        Step(INFORMATION, "information", (words,), tuple(lines), evidence=Evidence.CHECKED, boxed=only, detail=detail)
    )
    if not information.is_closed:
        words = "No rule gave a closed form for what is left, so the compiled code computes it numerically."
        steps.append(Step(INFORMATION, "quadrature", (words,), detail=Detail.BRIEF))
    names = [
        [forms.block_name(a, b) if information.means[a, b].open != 0 else forms.block(a, b) for b in forms.params]
        for a in forms.params
    ]
    if only or (forms.has_matrices and not information.is_closed):
        return steps + _remarks(forms)
    result = line(forms.name, "=", forms.joined(names))
    order = sp.Tuple(*(write.plain(variable.symbol) for variable in forms.params))
    reason = say("In the order {}, the matrix is", order)
    steps.append(
        Step(INFORMATION, "result", reason, (result,), evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF)
    )
    return steps + _remarks(forms)


def _block_lines(forms: Forms, first: Variable, second: Variable, density: sp.Expr) -> list[Line]:
    write, information = forms.write, forms.information
    name, value, block = (
        forms.block_name(first, second),
        forms.block(first, second, density),
        information.upper[first, second],
    )
    if information.by_curvature:
        pair = (write.plain(first.symbol), write.plain(entry_of(second, 1)))
        definition = -Expected(Partial(sp.log(write.f), *pair))
    else:
        definition = Expected(score_name(forms, first) * score_name(forms, second, 1))
    matrices = [v.symbol for v in (first, second) if isinstance(v.symbol, Mat)]
    chain = [name] if matrices else [name, "=", definition]
    moves = holds(block.integrand, [v.symbol for v in write.model.data]) and size(block.integrand) < 70
    if moves and all(map(is_column, matrices)) and (body := forms.of_form(block.integrand, first, second)) is not None:
        chain += ["=", Expected(body)] if block.mean.closed != 0 or block.mean.open == 0 else []
    return [line(*chain, "=", value)]


def _remarks(forms: Forms) -> list[Step]:
    write, model, steps = forms.write, forms.write.model, []
    if any(isinstance(v.symbol, Mat) and not is_column(v.symbol) for v in forms.params):
        words = "A matrix parameter is taken row by row as one long vector, which makes its block a Kronecker product."
        words += " Only symmetric changes of a symmetric matrix count." * any(v.space.definite for v in forms.params)
        steps.append(Step(INFORMATION, "layout", (words,)))
    steps += letters_explained(INFORMATION, [mean.closed for mean in forms.information.means.values()])
    if model.constraints:
        kept = listing([equality(write, constraint) for constraint in model.constraints])
        steps.append(
            Step(INFORMATION, "constraints", say("Only the changes of the parameters that keep {} count.", kept))
        )
    if forms.information.regular:
        opening = "Independent scores with mean zero add their variances, so the sample has the information"
        is_short = not forms.has_matrices and not forms.params[0].shape and sum(map(size, forms.sample_matrix)) < 30
        whole = forms.sample_matrix if (model.given or is_short) and forms.information.is_closed else None
        if whole is None and model.given:
            total = sp.Sum(
                Call(forms.letter, sp.Tuple(*(write.row(v.symbol) for v in model.given)), forms.name.args[1]),
                write.rows,
            )
        else:
            total = (
                write.n * forms.name
                if whole is None
                else whole[0]
                if isinstance(whole, sp.MatrixBase) and len(whole) == 1
                else whole
            )
        single = len(forms.params) == 1 and forms.params[0].indices and model.given
        name = (
            sp.IndexedBase(forms.letter.name)[write.n, *forms.block_name(*forms.params * 2).indices]
            if single
            else forms.sample_name
        )
        steps.append(Step(INFORMATION, "sample", (opening,), (line(name, "=", total),)))
    return steps


def why_irregular(forms: Forms) -> str:
    """Empty where the bound applies."""
    ends = sp.Tuple(*(variable.space.end(side) for variable, side in forms.write.model.moving_ends()))
    moving = " and ".join(variable.name for variable in forms.params if holds(ends, [variable.symbol]))
    cause = f"the support depends on {moving}" if moving else "a parameter moves a jump of the density"
    return (
        ""
        if forms.information.regular
        else (
            f"The Cramér-Rao bound does not apply, and information does not add up over a sample: {cause}, "
            f"so the derivative cannot pass under the integral. Fix {moving or 'that parameter'} with family.fix "
            "for a bound on the other parameters, or use fit.interval()."
        )
    )


def bound_steps(forms: Forms) -> list[Step]:
    write, information = forms.write, forms.information
    if not information.regular:
        return [_no_bound(forms)]
    letter = write.names.kept("estimator", "T", "U", "V")
    alone = len(forms.params) == 1 and not forms.params[0].shape
    inverse = _inverse(forms)
    reason = say(
        "Let {} be unbiased, with the parameters inside their spaces. Differentiating its mean under the integral "
        "gives "
        "its covariance with the score, and the Cauchy–Schwarz inequality then bounds {}",
        sp.Symbol(letter),
        "its variance:"
        if alone
        else say(
            "its covariance matrix below by {}{}.",
            inverse,
            ", inverted over the changes that are allowed" * bool(write.model.constraints),
        ),
    )
    lines = []
    for variable in forms.params:
        name = sp.Symbol(letter) if alone else sp.IndexedBase(letter)[forms.entry(variable)]
        if variable in forms.bound.factors and (matrix := forms.bound.variance(variable)) is not None:
            name = sp.IndexedBase(letter)[forms.label(variable)] if forms.params[1:] else sp.Symbol(letter)
            lines.append(line(Covariance(name), ">=", forms.mean(product(1 / forms.n, matrix))))
        elif (bound := forms.entry_bound(variable)) is not None:
            lines.append(line(Variance(name), ">=", *(inverse, "=") * alone, bound))
        elif alone:
            lines.append(line(Variance(name), ">=", inverse))
    if alone:
        return [Step(BOUND, "bound", reason, tuple(lines), evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF)]
    steps = [Step(BOUND, "inequality", reason, detail=Detail.BRIEF)]
    sense = ", where one matrix exceeds another if the difference is semidefinite"
    matrix, sense = forms.bound_matrix, sense * any(shown.terms[0].has(Covariance) for shown in lines)
    if isinstance(matrix, sp.MatrixBase) and not matrix.is_diagonal() and sum(map(size, matrix)) < 45 * matrix.rows:
        steps.append(Step(BOUND, "inverse", ("That matrix is",), (line(matrix),), evidence=Evidence.CHECKED))
    if lines:
        steps.append(
            Step(
                BOUND,
                "bound",
                (f"On its diagonal{sense},",),
                tuple(lines),
                evidence=Evidence.CHECKED,
                boxed=True,
                detail=Detail.BRIEF,
            )
        )
    if len(lines) < len(forms.params):
        words = f"The compiled code inverts {'the rest of ' * bool(lines)}the matrix numerically."
        steps.append(Step(BOUND, "numerical inverse", (words,), detail=Detail.BRIEF))
    return steps


def _no_bound(forms: Forms) -> Step:
    write, information = forms.write, forms.information
    ends = sp.Tuple(*(variable.space.end(side) for variable, side in write.model.moving_ends()))
    moving = [variable for variable in forms.params if holds(ends, [variable.symbol])]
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
        "The bound does not apply. Its proof differentiates under the integral sign, which fails here because {}. {}",
        cause,
        "Indeed the score does not even have mean zero:" if lines else "",
    )
    return Step(BOUND, "no bound", reason, tuple(lines), detail=Detail.BRIEF)


def large_sample_steps(forms: Forms, targets: list[sp.Expr]) -> list[Step]:
    write, model = forms.write, forms.write.model
    if not forms.information.regular:
        words = "The normal law of estimates in large samples has the same proof, so it cannot be relied on either."
        return [Step(LARGE, "no normal law", (words,))]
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
            lines.append(line(hat, "approx distributed", normal_law(true, variance)))
        else:
            lines.append(line(sp.sqrt(write.n) * (hat - true), "to in distribution", normal_law(centre, variance)))
    if len(lines) < len(forms.params):
        hats, trues = ([write.whole(p, hats) for p in model.parameters] for hats in (model.parameters, ()))
        hat, true = (sp.Tuple(*group) if group[1:] else group[0] for group in (hats, trues))
        lines = [line(hat, "approx distributed", normal_law(true, _inverse(forms)))]
    reason = (
        "Suppose that the true parameters lie inside their spaces, and that the information there is finite and not "
        "singular" + ", and grows without limit as rows are added" * bool(model.given) + ". Then, under the usual "
        "regularity conditions, the maximum-likelihood estimate is consistent and asymptotically normal, and reaches "
        "the bound in the limit:",
    )
    return [Step(LARGE, "asymptotic law", reason, tuple(lines), detail=Detail.BRIEF), *_invariance(forms, targets)]


def _invariance(forms: Forms, targets: list[sp.Expr]) -> list[Step]:
    write, model = forms.write, forms.write.model
    g = sp.Symbol(write.names.kept("function", "g", "h", "q"))
    alone = len(forms.params) == 1 and not forms.params[0].shape
    plain, hat = (write.call(g, model.parameters, hats) for hats in ((), model.parameters))
    if alone:
        spread = Partial(g, write.plain(model.parameters[0])) ** 2 / forms.sample_name
        rule = say("its variance is about {}, which is also the bound for estimating {}", spread, plain)
    else:
        slope = sp.MatrixSymbol(write.names.kept("gradient", "G", "H"), _inverse(forms).rows, 1)
        rule = say(
            "its variance is about {}, where {} is its gradient", sp.MatMul(slope.T, _inverse(forms), slope), slope
        )
    reason = say("The estimate of a smooth function {} is {}. By the delta method {}.", plain, hat, rule)
    examples = [target for target in targets if target not in model.parameters and size(target) < 20]
    for variable in (v for v in forms.params if v.symbol.is_commutative and v.space.low == 0):
        p = variable.symbol
        examples.append(sp.log(p / (variable.space.high - p)) if variable.space.high.is_finite else sp.log(p))
    for target in examples:
        if (variance := delta_method(forms.information, forms.bound, target)) is not None and size(variance) < 40:
            law = normal_law(forms.mean(target), forms.mean(variance / forms.n))
            example = line(forms.mean(target, model.parameters), "approx distributed", law)
            return [Step(LARGE, "delta method", (*reason, " For example,"), (example,))]
    return [Step(LARGE, "delta method", reason)]
