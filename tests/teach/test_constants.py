"""Whatever constants are fixed in a family, a wrong answer is wrong, and a wrong normalising constant is refused."""

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen.derive.classes.stages import redeclared
from symgen.teach.key import Answer
from symgen.teach.mutants import mutants
from symgen.verify.evaluate import mp

pytestmark = pytest.mark.slow

SIZES = (sp.Integer(100), sp.Integer(10) ** 6, sp.Rational(1, 100), sp.Rational(1, 10**6))


def variants():
    """Each family of the catalogue, and the same with each of its numbers fixed at large and small values."""
    for name, family in sg.catalog.families().items():
        yield pytest.param(name, {}, id=name)
        for key, space in {**family.known, **(family.params if len(family.params) > 1 else {})}.items():
            for size in SIZES if not family.shape_of(key) and key not in family.sizes else ():
                if not space.excludes(size):
                    yield pytest.param(name, {key: size}, id=f"{name}-{key}={size}")


def differs(key, mutant):
    """By a route of its own: entry by entry, however small each is."""
    pairs = [(mutant(env), key.right(env)) for env in key.envs]
    return any(
        found is not None and mp.isfinite(a) and abs(a - b) > 1e-12 * abs(b) + 1e-35 * (b == 0)
        for found, right in pairs
        for a, b in zip(np.ravel(found), np.ravel(right), strict=False)
    )


@pytest.mark.parametrize("name, constants", list(variants()))
@pytest.mark.sweep(one_in=36)
def test_zero_and_every_slip_are_wrong(name, constants):
    family = getattr(sg.catalog, name).fix(constants)
    derivation = sg.mle(family)
    for question in derivation.questions:
        marker = derivation._examiner(None).marker(question)
        if marker.is_equation:
            continue
        assert marker.undecided is None, question
        if marker.question.answer not in (0, sp.ZeroMatrix(*getattr(marker.question.answer, "shape", (1, 1)))):
            assert derivation.check(question, "0").status == "wrong", question
        for code, mutant in mutants(marker.glossary):
            if (question, code) == ("lagrangian", "sign"):
                continue  # The constraint may be added or taken away.
            verdict = marker.key.judge(answer := Answer(mutant), all_constants=True)
            assert not (verdict and differs(marker.key, answer)), (question, code)


@pytest.mark.sweep(one_in=12)
@pytest.mark.parametrize("name, constants", [case for case in variants() if getattr(sg.catalog, case[0][0]).normalised])
def test_a_wrong_constant_is_refused(name, constants):
    family = getattr(sg.catalog, name).fix(constants)
    for factor in (sp.Rational(9, 10), sp.Rational(11, 10)):
        with pytest.raises(ValueError, match="not a density"):
            sg.mle(redeclared(family, density=factor * family.density))


def test_a_large_entry_does_not_hide_a_slip_in_a_small_one():
    marker = sg.mle(sg.catalog.student_t.fix(sigma=10**6))._examiner(None).marker("hessian")
    slips = [Answer(mutant) for code, mutant in mutants(marker.glossary) if code == "sign"][:4]
    assert slips and not any(marker.key.judge(slip, all_constants=True) for slip in slips if differs(marker.key, slip))


def test_a_tiny_probability_is_not_zero():
    classifier = sg.classifier(sg.catalog.normal.fix(sigma=sp.Rational(1, 1000)))
    assert [classifier.check("posterior", answer).status for answer in "01"] == ["wrong", "wrong"]
    assert sg.mle(sg.catalog.normal.fix(mu=100)).check("likelihood", "0").status == "wrong"
