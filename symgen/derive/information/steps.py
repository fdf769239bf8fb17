"""The score and the information on a sheet."""

from collections.abc import Iterator

import sympy as sp

from symgen.algebra.indexed import Holds, Over
from symgen.algebra.matrices import Inv, Mat, is_column, normal
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import holds, size
from symgen.derive.information.expectation_steps import by_parts, expectation_steps, letters_explained, quadrature_steps
from symgen.derive.information.forms import Forms
from symgen.derive.likelihood.statement import density_call, equality
from symgen.model.model import Variable
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.written import Bracketed, Call, Expected, Factors, InOrder, Partial, SumOver
from symgen.solve.information.form import change_in, entry_of
from symgen.solve.integrate.expectation.distribution import density_of

SCORE = "The score"
INFORMATION = "Fisher information"
_MOST_CASES = 6
_COORDINATES = ("xi", "phi", "rho"), ("zeta", "chi", "omega")


def score_name(forms: Forms, variable: Variable, side: int = 0) -> sp.Expr:
    letter = forms.write.names.kept("score", "s", "U", "V")
    alone = len(forms.params) == 1 and not variable.indices
    return sp.Symbol(letter) if alone else sp.IndexedBase(letter)[forms.label(variable, side)]


def _by_value(forms: Forms, expr: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """At each value of the one observed number. Empty unless the expression tests those, and they are few."""
    model = forms.write.model
    is_table = len(model.columns) == 1 and expr.has(Holds) and not any(v.shape for v in model.variables)
    points = model.signs.points(x := model.data[0].symbol) if is_table else []
    return {point: expr.xreplace({x: point}) for point in points} if len(points) <= _MOST_CASES else {}


def _in_cases(forms: Forms, expr: sp.Expr) -> sp.Expr:
    write, x = forms.write, forms.write.plain(forms.write.model.data[0].symbol)
    cases = [(write.plain(value), sp.Eq(x, point, evaluate=False)) for point, value in _by_value(forms, expr).items()]
    return sp.Piecewise(*cases, evaluate=False) if cases else write.plain(expr)


def score_steps(forms: Forms) -> list[Step]:
    write, information = forms.write, forms.information
    log_f = sp.log(density_call(write))
    lines = []
    for variable, score in information.scores.items():
        score = gradient(information.log_density, variable.symbol) if isinstance(variable.symbol, Mat) else score
        grad = Partial(sp.log(write.f), write.plain(variable.symbol))
        lines.append(line(score_name(forms, variable), "=", grad, "=", _in_cases(forms, score)))
    where = (
        ", away from the kinks and jumps"
        if information.jumps
        else (", away from the kinks" if information.kinks else "")
    )
    has_ends = any(not (v.space.circular or v.space.low_open and v.space.high_open) for v in forms.params)
    inside = "From here on, take each parameter strictly inside its range. " if has_ends and information.regular else ""
    opening = Step(
        SCORE,
        "logarithm",
        (f"{inside}For one observation,",),
        (line(log_f, "=", _in_cases(forms, information.log_density)),),
    )
    kind = "gradient" if len(lines) > 1 or forms.params[0].shape else "derivative"
    reason = f"The score is the {kind} of the log-density{where}:"
    steps = [Step(SCORE, "score", (reason,), tuple(lines))]
    if information.by_curvature and (second := [*_second_derivatives(forms)]):
        steps.append(Step(SCORE, "second derivatives", ("Differentiating again,",), tuple(second)))
    shown = [term for step in steps for own in step.lines for term in own.terms]
    return ([opening] if write.model.density is not None else []) + steps + letters_explained(SCORE, shown)


def _second_derivatives(forms: Forms) -> Iterator[Line]:
    """Those in numbers and vectors."""
    write = forms.write
    for (first, second), block in forms.information.upper.items():
        matrices = [variable.symbol for variable in (first, second) if isinstance(variable.symbol, Mat)]
        if not matrices:
            yield line(_second_derivative(forms, first, second), "=", _in_cases(forms, -block.integrand))
        elif all(map(is_column, matrices)) and (body := forms.of_form(-block.integrand, first, second)) is not None:
            across = write.plain(second.symbol)
            across = sp.Transpose(across) if isinstance(second.symbol, Mat) else across
            yield line(Partial(sp.log(write.f), write.plain(first.symbol), across), "=", body)


def _second_derivative(forms: Forms, first: Variable, second: Variable) -> sp.Expr:
    write = forms.write
    return Partial(sp.log(write.f), write.plain(first.symbol), write.plain(entry_of(second, 1)))


def information_steps(forms: Forms) -> list[Step]:
    write, information = forms.write, forms.information
    blocks, density = information.upper, density_call(write)
    integrands = [block.integrand for block in blocks.values() if not _by_value(forms, block.integrand)]
    steps = expectation_steps(write, information.expectations, integrands)
    alone = forms.is_one_number
    words = "The information of one observation is the expected " + (
        "square of the score" if alone else "outer product of the score"
    )
    words += ", given the covariates" if write.model.given else ""
    if information.by_curvature:
        steps.append(_identity(forms, words))
        words = "So the information is also minus the expected " + (
            "second derivative:" if alone else "matrix of second derivatives:"
        )
        if write.model.constraints:
            words = (
                f"{words[:-1]}. With a constraint, that holds along each change that the constraint allows. We "
                "differentiate as if all the entries were free, and will use the matrix only along such changes:"
            )
    else:
        words += ". Second derivatives would miss the kinks, so we take it as it stands:" if information.kinks else ":"
    lines = [shown for first, second in blocks for shown in _block_lines(forms, first, second, density)]
    only = len(blocks) == 1
    detail = Detail.BRIEF if only else Detail.NORMAL
    if matrices := (_along_matrices(forms) if information.by_curvature else []) + _layout(forms):
        steps += [Step(INFORMATION, "definition", (words[:-1] + ".",)), *matrices]
        words = "So the blocks are" if lines[1:] else "So"
    steps.append(
        Step(INFORMATION, "information", (words,), tuple(lines), boxed=only and information.regular, detail=detail)
    )
    steps += quadrature_steps(INFORMATION, information.is_closed)
    names = [
        [forms.block_name(a, b) if information.means[a, b].open != 0 else forms.block(a, b) for b in forms.params]
        for a in forms.params
    ]
    if only or (forms.has_matrices and not information.is_closed):
        return steps + _remarks(forms)
    result = line(forms.name, "=", forms.joined(names))
    order = sp.Tuple(*(write.plain(variable.symbol) for variable in forms.params))
    reason = say("In the order {}, the matrix is", order)
    return [*steps, result_step(INFORMATION, "result", reason, [result]), *_remarks(forms)]


def _identity(forms: Forms, definition: str) -> Step:
    """Why the second derivatives give the information too."""
    write, model = forms.write, forms.write.model
    whole = "probabilities sum" if all(v.space.discrete for v in model.data) else "density integrates"
    first = second = write.plain(model.parameters[0])
    scores = [score_name(forms, forms.params[0])] * 2
    entries: Prose = ()
    if not forms.is_one_number:
        first, second = (sp.Symbol(write.names.kept(("coordinate", own), *own)) for own in _COORDINATES)
        scores = [sp.IndexedBase(write.names.kept("score", "s", "U", "V"))[own] for own in (first, second)]
        is_held = model.constraints or any(variable.space.definite for variable in forms.params)
        kind = "coordinates in which the parameters can move freely" if is_held else "entries of the parameters"
        entries = say(" Let {} and {} be any two {}.", first, second, kind)
    words = say(
        f"{definition}.{{}} The derivative of the density is the density times the score. The {whole} to one, so "
        "differentiating shows that {}. Differentiate once more, by the product rule:",
        entries,
        line(Expected(scores[0]), "=", 0),
    )
    parts = InOrder(Expected(Partial(sp.log(write.f), first, second)), Expected(sp.Mul(*scores)))
    return Step(INFORMATION, "identity", words, (line(0, "=", Partial(Expected(scores[0]), second), "=", parts),))


def _layout(forms: Forms) -> list[Step]:
    if all(is_column(v.symbol) for v in forms.params if isinstance(v.symbol, Mat)):
        return []
    a, b, h = (sp.MatrixSymbol(forms.write.names.kept(("any matrix", own), *own), 2, 2) for own in ("AP", "FR", "MN"))
    j, k, other_j, other_k = sp.symbols("j k l m")
    entries = [sp.IndexedBase(own.name) for own in (a, b, h)]
    paired = Factors(entries[0][j, other_j], entries[1][k, other_k])
    words = say(
        "To write a block as a matrix, list the entries of a matrix parameter in one long vector. The Kronecker "
        "product {} of two matrices has the number {} where it pairs the entries {} and {}. So its quadratic form in "
        "the entries of a change {} is a trace:",
        sp.KroneckerProduct(a, b), paired, sp.Tuple(j, k), sp.Tuple(other_j, other_k), h,
    )  # fmt: skip
    inner = SumOver(Factors(entries[2][j, k], *paired.args, entries[2][other_j, other_k]), sp.Tuple(other_j, other_k))
    total = SumOver(inner, sp.Tuple(j, k))
    steps = [Step(INFORMATION, "layout", words, (line(total, "=", sp.Trace(sp.MatMul(h.T, a, h, b.T))),))]
    symmetric = (
        "A symmetric matrix has only symmetric changes, so any matrix with the right quadratic form in those serves "
        "as its block."
    )
    return steps + (
        [Step(INFORMATION, "symmetric", (symmetric,))] if any(v.space.definite for v in forms.params) else []
    )


def _along_matrices(forms: Forms) -> list[Step]:
    """The blocks that no matrix of second derivatives shows, as forms in the changes of the parameters."""
    write, lines, means, changes = forms.write, list[Line](), list[Line](), dict[Variable, sp.Expr]()
    slopes: dict[Variable, Line] = {}
    for (first, second), block in forms.information.upper.items():
        pair = [variable.symbol for variable in (first, second)]
        if not all(isinstance(own, Mat) for own in pair) or all(map(is_column, pair)) or block.mean.open != 0:
            continue
        for variable in (first, second):
            letter = write.names.kept(("change of", variable), *("vrq" if is_column(variable.symbol) else "HGD"))
            changes[variable] = Mat(sp.Symbol(letter, real=True), *variable.symbol.args[1:])
        moved = {change_in(v, side): changes[v] for side, v in enumerate((first, second))}
        second_derivative, mean = (
            write.plain(normal(own.xreplace(moved))) for own in (-block.integrand, block.mean.closed)
        )
        along = sp.IndexedBase(write.names.kept("along", "D", "Q", "G"))
        name, slope = along[forms.label(first), forms.label(second)], forms.information.scores[first]
        slopes[first] = line(along[forms.label(first)], "=", write.plain(normal(slope.xreplace(moved))))
        lines.append(line(name, "=", second_derivative))
        means.append(line(-Expected(name), "=", mean))
    if not lines:
        return []
    matrix, change = next((write.plain(v.symbol), write.plain(own)) for v, own in changes.items() if not is_column(own))
    inverse = sp.Inverse(matrix) if matrix.is_square and forms.information.log_density.has(Inv) else None
    rules = inverse and say(
        " At first order, {} changes by {}, and {} by {}.",
        inverse, sp.MatMul(-1, inverse, change, inverse),
        sp.log(sp.Determinant(matrix)), sp.Trace(sp.MatMul(inverse, change)),
    )  # fmt: skip
    words = say(
        "Derivatives in a matrix are easiest along a direction. So move {}.{} The derivatives of {} along those "
        "changes, named by the parameter that moves, are",
        listing([say("{} by {}", write.plain(v.symbol), write.plain(own)) for v, own in changes.items()]),
        rules or (),
        sp.log(write.f),
    )
    again = (
        "Differentiate these again, along the change that a second subscript names, with the product rule where the "
        "matrix appears twice:"
    )
    reason = (
        "A residual has mean zero. The mean of a quadratic form in it is the trace of the form's matrix times the "
        "residual's covariance. So the information along those changes is"
    )
    return [
        Step(INFORMATION, "along changes", words, tuple(slopes.values())),
        Step(INFORMATION, "along changes again", (again,), tuple(lines)),
        Step(INFORMATION, "their means", (reason,), tuple(means)),
    ]


def _block_lines(forms: Forms, first: Variable, second: Variable, density: sp.Expr) -> list[Line]:
    write, information = forms.write, forms.information
    name, value, block = (
        forms.block_name(first, second),
        forms.block(first, second, density),
        information.upper[first, second],
    )
    if information.by_curvature:
        definition = -Expected(_second_derivative(forms, first, second))
    else:
        definition = Expected(score_name(forms, first) * score_name(forms, second, 1))
    matrices = [v.symbol for v in (first, second) if isinstance(v.symbol, Mat)]
    chain = [name] if matrices else [name, "=", definition]
    moves = holds(block.integrand, [v.symbol for v in write.model.data]) and size(block.integrand) < 70
    if cases := _by_value(forms, block.integrand):
        x, chances = write.model.data[0].symbol, density_of(write.model)
        terms = (
            sp.Mul(write.plain(chances.xreplace({x: point})), Bracketed(write.plain(own)))
            for point, own in cases.items()
            if own != 0
        )
        chain += ["=", InOrder(*terms)]
    elif (
        moves and all(map(is_column, matrices)) and (body := forms.of_form(block.integrand, first, second)) is not None
    ):
        chain += ["=", Expected(body)] if block.mean.closed != 0 or block.mean.open == 0 else []
        chain += [part for term in _plugged_in(forms, block.integrand) if term != value for part in ("=", term)]
    return [line(*chain, "=", value)]


def _plugged_in(forms: Forms, integrand: sp.Expr) -> list[sp.Expr]:
    """With each expectation in place of its function of the data, where each has a closed form."""
    write, expectations = forms.write, forms.information.expectations

    def mean(part: sp.Expr) -> sp.Expr:
        return sp.nan if (value := expectations.of(part)) is None else write.plain(value)

    plugged = (
        sp.nan if forms.has_matrices or expectations.groups or integrand.has(Over) else by_parts(write, integrand, mean)
    )
    return [] if plugged.has(sp.nan) else [plugged]


def _remarks(forms: Forms) -> list[Step]:
    write, model, steps = forms.write, forms.write.model, []
    closed, earlier = [mean.closed for mean in forms.information.means.values()], [*forms.information.scores.values()]
    steps += letters_explained(INFORMATION, closed, earlier)
    if model.constraints:
        kept = listing([equality(write, constraint) for constraint in model.constraints])
        steps.append(
            Step(INFORMATION, "constraints", say("Only the changes of the parameters that keep {} count.", kept))
        )
    return steps + [_of_the_sample(forms)] if forms.information.regular else steps


def _of_the_sample(forms: Forms) -> Step:
    write, model, (first, *others) = forms.write, forms.write.model, forms.params
    is_short = not forms.has_matrices and not first.shape and sum(map(size, forms.sample_matrix)) < 30
    if forms.information.is_closed and (model.given or is_short):
        total = forms.sample_matrix
        total = total[0] if isinstance(total, sp.MatrixBase) and len(total) == 1 else total
    elif model.given:
        covariates = sp.Tuple(*(write.row(variable.symbol) for variable in model.given))
        total = sp.Sum(Call(forms.letter, covariates, forms.name.args[1]), write.rows)
    else:
        total = write.n * forms.name
    name = forms.sample_name
    if first.indices and model.given and not others:
        name = sp.IndexedBase(forms.letter.name)[write.n, *forms.block_name(first, first).indices]
    words = "Independent scores with mean zero add their variances, so the sample has the information"
    if model.constraints:
        words = (
            "Along those changes the score has mean zero, though its separate entries need not. Independent "
            "scores then "
            "add their variances, so the sample has the information"
        )
    return Step(INFORMATION, "sample", (words,), (line(name, "=", total),))
