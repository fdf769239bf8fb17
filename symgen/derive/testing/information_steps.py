"""Wald's test and the score test on a sheet."""

import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.indexed import Entry
from symgen.algebra.nodes import holds
from symgen.derive.result import Result
from symgen.derive.testing.maxima import Maxima
from symgen.model.model import FamilyModel
from symgen.record.steps import Detail, Prose, Step, line, say, working_step
from symgen.record.written import InOrder, Named, Variance

WALD, SCORE = "The Wald test", "The score test"


def information_steps(test: Maxima) -> list[Step]:
    if test.tests.refusal or not test.fisher:
        return []
    write, statistics, forms = test.write, test.statistics, test.fisher.forms
    hats, variance = test.model.parameters, test.variance
    w, s, u = (sp.Symbol(write.names.fresh(*letters)) for letters in ("WAB", "SRC", "UGD"))
    steps, is_one = [], variance is not None and len(variance) == 1
    if forms.information.is_closed and not forms.has_matrices:
        shown = forms.sample_matrix
        if forms.is_one_number and forms.information.by_curvature:
            (block,), theta = forms.information.upper.values(), hats[0]
            curvature = line(write.partial(write.ell, theta, theta), "=", write.total(average(-block.integrand, hats)))
            steps.append(Step(WALD, "curvature", ("The second derivative of the log-likelihood is",), (curvature,)))
        second = "second derivative" if forms.is_one_number else "matrix of second derivatives"
        meaning = f"minus the expected {second}" if forms.information.by_curvature else "the variance of the slope"
        words: Prose = (f"The expected information of the sample, which is {meaning} of the log-likelihood, is",)
        steps.append(
            Step(
                WALD,
                "information",
                words,
                (line(forms.sample_name, "=", shown[0] if len(shown) == 1 else shown, note=_entry(shown)),),
            )
        )
    wald, score = test.quadratic_forms(False), list[sp.Expr]()
    words = say(
        "Take the differences between the estimates and their values under {}. Wald's statistic is their "
        "quadratic form in the inverse of their covariance matrix, which comes from the information at the "
        "estimate:",
        test.h0,
    )
    if variance is not None:
        slopes = statistics.scores()
        score = [statistics.quadratic(slopes, variance.applyfunc(statistics.at_null), inverted=False)]
    if is_one:
        estimate = forms.mean(sp.Add(*(t for t in sp.Add.make_args(statistics.errors[0]) if holds(t, hats))), hats)
        spread = line(Variance(estimate), "approx", forms.mean(variance[0] / forms.n))  # type: ignore[index]
        inverse = "Its inverse" if steps else "The inverse of the information"
        steps.append(Step(WALD, "variance", (f"{inverse} gives the large-sample variance",), (spread,)))
        words = say(
            "Wald's statistic is the square of {} over that variance, taken at the unrestricted estimate:",
            forms.mean(statistics.errors[0], hats),
        )
    mean = test.shortest("wald", wald if variance is not None else [], wald)
    steps.append(_boxed(test, WALD, words, test.result("wald", "Wald's statistic {}", w, mean)))
    words = say(
        "Take the gradient of the log-likelihood at the maximum under {}. The score statistic is its "
        "quadratic form in the inverse of the information at that point:",
        test.h0,
    )
    if is_one:
        slope = line(u, "=", write.partial(write.ell, next(iter(statistics.null))), "=", test.total(slopes[0]))
        flat = "If {} is true, the log-likelihood should be nearly flat at its restricted maximum. There the slope is"
        steps.append(Step(SCORE, "slope", say(flat, test.h0), (slope,)))
        words = say("The score statistic is {} times the same variance, now taken at that point:", u**2)
    mean = test.shortest("score", [statistics.plain(form) for form in score], test.quadratic_forms(True))
    steps.append(_boxed(test, SCORE, words, test.result("score", "the score statistic {}", s, mean)))
    steps += _as_pearsons(test, s)
    closing = say(
        "Under {} and for large {}, both {} and {} have approximately the distribution {}. Each test rejects "
        "when {}its statistic exceeds {}.",
        test.h0, write.n, w, s, test.chi_square(),
        say("{} and ", test.estimate_is(test.side)) if test.side else (),
        test.chi_square(test.alpha * (2 if test.side else 1)),
    )  # fmt: skip
    return [*steps, Step(SCORE, "large samples", closing, detail=Detail.BRIEF)]


def _entry(information: sp.Basic) -> Prose:
    """What a typical entry's indices and delta stand for."""
    for delta in information.atoms(sp.KroneckerDelta):
        return say("in row {} and column {}; {} is 1 if they are equal, and else 0", *delta.args, delta)
    return ()


def has_free_cells(model: FamilyModel) -> bool:
    """Whether the parameters are the probabilities of the one observed label."""
    (variable, *others), density = model.params, model.density
    return not others and variable.space.simplex and len(variable.shape) == 1 and isinstance(density, Entry)


def _as_pearsons(test: Maxima, name: sp.Symbol) -> list[Step]:
    if not has_free_cells(test.model) or test.results.answer("score") is None:
        return []
    write, (p,) = test.write, test.model.parameters
    j, cells = write.plain(p).indices[0], write.plain(test.model.params[0].shape[0])
    letters = (sp.IndexedBase(write.names.fresh(*own))[j] for own in ("OAN", "EBM"))
    values = write.n * write.hat(p), write.n * write.plain(test.statistics.at_null(p))
    seen, expected = (Named(letter, value) for letter, value in zip(letters, values, strict=True))
    words = say(
        "With the observed counts {} and the counts expected under {}, {}, this is Pearson's chi-square statistic:",
        line(seen, "=", seen.args[1]), test.h0, line(expected, "=", expected.args[1]),
    )  # fmt: skip
    pearson = sp.Sum(InOrder(seen, -expected) ** 2 / expected, (j, 1, cells))
    return [
        working_step(
            SCORE, "pearson", words, [line(Named(name, test.results.answer("score")), "=", pearson)], Detail.BRIEF
        )
    ]


def _boxed(test: Maxima, section: str, words: Prose, result: Result) -> Step:
    box = test.results.box(section, words, result)
    if result.shown is not None:
        return box
    return Step(
        section,
        box.rule,
        (*words[:-1], str(words[-1])[:-1], *say(". We call it {}, and compute it numerically.", result.name)),
        detail=Detail.BRIEF,
    )
