"""What a model of several variables refuses, by name and with a remedy."""

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick, previous
from tests.infer import inventions, models
from tests.infer.models import G, K, Real, a, b, k, mu, n, p, s, theta, u, x, y, z


def normal(variable, mean=0, per=n, sigma=1, **more):
    return draw(variable, cat.normal, per=per, mu=mean, sigma=sigma, **more)


MISTAKES = {
    "uses mu, which is not declared. Draw each": [normal(y, mu)],
    "cycle: . -> . -> .. Break it": [normal(a, b), normal(b, a), normal(y, a)],
    "a is drawn twice. Keep one": [normal(a), normal(a), normal(y, a)],
    r"draw of x, mu has the shape \(q,\), and the family needs \(d,\). Make": [normal(z), normal(x, z), normal(y)],
    r"draw of y, mu has the shape \(q,\).* sp.Trace": [normal(z), normal(y, z)],
    "sigma = -1 in the draw of y is outside its space.* Pass": [normal(y, sigma=-1)],
    "sigma = -u in the draw of y is outside its space.* Pass": [
        draw(u, cat.exponential, lambda_=1),
        normal(y, sigma=-u),
    ],
    r"p is \[\[1/2\], \[3/5\]\], which is outside its space": [draw(y, cat.categorical, per=n, p=[0.5, 0.6])],
    r"a has a copy for each of G, and y .* pick\(a, label\)": [normal(a, per=G), normal(y, a)],
    "pick needs a label, and u is not one. Draw": [normal(a, per=G), normal(u), normal(y, pick(a, u))],
    "k picks one of K copies of a. Draw a with per=K": [
        draw(p, cat.dirichlet, alpha=1),
        draw(k, cat.categorical, per=n, p=p),
        normal(a, per=G),
        normal(y, pick(a, k)),
    ],
    r"theta uses previous\(theta\), which a first row lacks.* first=": [normal(theta, previous(theta)), normal(y)],
    "u has normalised=False.* only for data": [
        draw(u, cat.censored_exponential, lambda_=1, delta=1),
        normal(y, u),
    ],
    "y is data.* per=n": [normal(y, per=None)],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_a_declaration_is_named(message):
    with pytest.raises(sg.SymgenError, match=message):
        sg.Model(*MISTAKES[message], data=[y])


@pytest.mark.parametrize(
    "verb, name, message",
    [
        (sg.em, "Bradley-Terry", "conditional of a .* not quadratic.* Use sg.gibbs, with a prior on u"),
        (sg.em, "uniform end", "an end that moves with theta.* Use sg.gibbs"),
        (sg.gibbs, "linear", "w, a and s are in params. Draw each from a prior"),
        (sg.variational, "multivariate regression", "conditional of B .* Kronecker.* Use sg.gibbs"),
        (sg.variational, "Laplace prior", r"Abs\(w\[j\]\)/b is not quadratic.* Use sg.gibbs"),
        (sg.variational, "own Student", "expectation of the term log.* Use sg.gibbs"),
    ],
)
def test_a_verb_that_does_not_apply_names_one_that_does(verb, name, message):
    with pytest.raises(sg.SymgenError, match=message):
        verb(inventions.declared(name, estimated=verb is not sg.variational))


def test_a_family_with_a_wrong_constant_is_refused():
    careless = sg.Family(sp.exp(-a * u), data={u: sg.Positive}, params={a: sg.Positive})
    model = sg.Model(draw(u, careless, per=n, a=a), normal(y, u), data=[y], params={a: sg.Positive})
    with pytest.raises(sg.SymgenError, match="In the draw of u: This is not a density: it integrates to"):
        sg.em(model)


def test_weights_and_a_missing_value_are_refused():
    sampler, chain = sg.gibbs(models.schools()).compile(), sg.em(models.level()).compile()
    for fit in (lambda data, **more: sampler.fit(data, s=[1, 1, 1], **more), chain.fit):
        with pytest.raises(sg.SymgenError, match="cannot be weighted. Repeat the rows"):
            fit([1, 2, 4], weights=[1, 2, 1])
        with pytest.raises(sg.SymgenError, match='In row 1 .*y .*missing.*pass missing="latent"'):
            fit([1, np.nan, 4])


def test_a_parameter_keeps_to_the_space_of_its_argument():
    model = sg.Model(normal(y, mu, sigma=s), data=[y], params={mu: Real, s: Real})
    assert sg.em(model).compile().fit([1, 2, 6]).params["s"] == pytest.approx(np.std([1, 2, 6]))


def test_numbers_serve_for_arrays():
    labels = draw(k, cat.categorical, per=n, p=pick(models.moves, previous(k)), first={"p": 1 / K})
    model = sg.Model(labels, normal(y, pick(mu, k)), data=[y], params={models.moves: sg.Simplex, mu: Real})
    fit = sg.em(model).compile().with_params(A=[[0.9, 0.1], [0.2, 0.8]], mu=[0, 2])
    assert fit.score([1.0]) == pytest.approx(-(1 + np.log(2 * np.pi)) / 2)
