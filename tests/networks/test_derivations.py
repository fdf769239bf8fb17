"""The sheets of VAEs and GANs: their results, refusals, planted errors, and students' answers."""

import sys
from functools import cache

import pytest
import sympy as sp

import symgen as sg
from symgen import catalog, draw
from symgen.infer import networks
from symgen.model import network
from symgen.record.steps import Evidence
from symgen.solve.networks import critic
from symgen.verify.claims import Fault
from tests.networks.declarations import (
    H,
    autoencoder,
    centre,
    code,
    d,
    decoder,
    game,
    image,
    layer,
    logistic_game,
    n,
    of_z,
    output,
    q,
    score,
    sigma,
    sigmoid,
    spread,
    standard,
    weights,
    x,
    z,
)

vae, gan = cache(autoencoder), cache(logistic_game)
p, g = sp.symbols("p g", positive=True)
cauchy = dict(zip(map(str, catalog.cauchy.params), (centre, spread), strict=True))
positive = of_z(catalog.exponential, lambda_=1)


def is_checked(derivation):
    boxes = [step for step in derivation.steps if step.boxed]
    return len(boxes) > 3 and all(step.evidence == Evidence.CHECKED for step in boxes)


def two_levels():
    w, top = sp.MatrixSymbol("w", q, 1), sp.MatrixSymbol("P", q, q)
    model = sg.Model(
        draw(w, catalog.normal, per=n, mu=0, sigma=1),
        of_z(catalog.normal, mu=(top * w).applyfunc(sp.tanh), sigma=1),
        draw(x, catalog.normal, per=n, mu=image, sigma=1),
        data=[x],
        params=weights(image, top),
    )
    guide = [
        of_z(catalog.normal, mu=centre, sigma=spread),
        draw(w, catalog.normal, per=n, mu=layer("Q", q, z), sigma=2),
    ]
    return sg.variational(model, guide=guide, params=weights(centre, spread, layer("Q", q, z)))


AUTOENCODERS = {
    "linear": lambda: autoencoder(decoder(mu=layer("B", d, z), sigma=sigma)),
    "bernoulli": lambda: autoencoder(decoder(catalog.bernoulli, p=image.applyfunc(sigmoid))),
    "poisson": lambda: autoencoder(decoder(catalog.poisson, lambda_=image.applyfunc(sp.exp))),
    "relu": lambda: autoencoder(decoder(mu=layer("B", d, layer("A", H, z).applyfunc(lambda t: sp.Max(0, t))), sigma=1)),
    "laplace": lambda: autoencoder(guide=of_z(catalog.laplace, mu=centre, b=spread)),
    "lognormal": lambda: autoencoder(decoder(prior=positive), of_z(catalog.lognormal, mu=centre, sigma=spread)),
    "exponential": lambda: autoencoder(decoder(prior=positive), of_z(catalog.exponential, lambda_=spread)),
    "two levels": two_levels,
}


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("name", AUTOENCODERS)
def test_every_box_is_checked(name):
    derivation = AUTOENCODERS[name]()
    assert is_checked(derivation) and r"\mathcal{L}" in derivation.latex()


def test_sheets_and_answers_need_no_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    for derivation, words in ((autoencoder(), "reconstruction"), (logistic_game(), "Jensen-Shannon")):
        assert is_checked(derivation) and words in derivation.text()
        assert derivation.check(derivation.questions[0], "17").status == "wrong"
        with pytest.raises(sg.SymgenError, match=r"symgen\[jax\]"):
            derivation.compile()


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("real", "fake", "best", "divergence"),
    [
        (-((score - 1) ** 2), -(score**2), p / (p + g), None),
        (score, -sp.exp(score - 1), 1 + sp.log(p / g), "KL(p || g)"),
        (sp.Min(0, score - 1), sp.Min(0, -1 - score), sp.sign(p - g), "2 TV(p, g) - 2"),
        (sp.log(sigmoid(score)), sp.log(sigmoid(-score)), sp.log(p / g), "2 JS(p, g) - log(4)"),
    ],
    ids=["least squares", "f-GAN", "hinge", "logits"],
)
def test_other_losses(real, fake, best, divergence):
    derivation = game(real, fake)
    assert is_checked(derivation)
    for point in ({p: 3, g: 5}, {p: 7, g: 2}):
        assert float(derivation.best_critic.subs(point)) == pytest.approx(float(best.subs(point)))
    assert derivation.check("divergence", divergence) if divergence else "divergence" not in derivation.questions


def test_the_logistic_game():
    assert gan().best_critic == p / (p + g)
    assert gan().value == p * sp.log(p / (p + g)) + g * sp.log(g / (p + g))


@pytest.mark.parametrize(
    ("derivation", "question", "answer", "status"),
    [
        (
            vae,
            "divergence",
            r"KL(q(z|x) || p(z)) = -\frac12 \sum_j (1 + \log \sigma_j^2 - \mu_j^2 - \sigma_j^2)",
            "correct",
        ),
        (vae, "divergence", "sum_i sum_j ((mu_ij^2 + sigma_ij^2 - 1)/2 - log(sigma_ij))", "correct"),
        (vae, "divergence", "1/2 sum_j (mu_j^2 + sigma_j^2 - 1 - log(sigma_j))", "wrong"),
        (vae, "reparameterisation", r"z = \mu + \sigma \odot \epsilon", "correct"),
        (vae, "reparameterisation", "z_j = mu_j + sigma_j^2 epsilon_j", "wrong"),
        (vae, "reparameterisation", "z", "wrong"),
        (vae, "reconstruction", "-d log sigma - ||x - B tanh(A z + A0) - B0||^2/(2 sigma^2)", "correct"),
        (vae, "reconstruction", "-||x - mu_x||^2/(2 sigma^2)", "wrong"),
        (vae, "gradient:sigma_z", "delta_j epsilon_j + 1/sigma_j - sigma_j", "correct"),
        (vae, "gradient:sigma_z", "delta_j + 1/sigma_j - sigma_j", "wrong"),
        (gan, "best_critic", r"D^*(x) = \frac{p_{\text{data}}(x)}{p_{\text{data}}(x) + p_g(x)}", "correct"),
        (gan, "best_critic", "g/(p + g)", "wrong"),
        (gan, "divergence", r"-\log 4 + 2 \cdot \mathrm{JSD}(p_{data} \| p_g)", "correct"),
        (gan, "divergence", "KL(p || (p + g)/2) + KL(g || (p + g)/2) - log 4", "correct"),
        (gan, "divergence", "JS(p || g) - log 4", "wrong"),
    ],
)
def test_answers(derivation, question, answer, status):
    assert derivation().check(question, answer).status == status


@pytest.mark.sweep
def test_a_worksheet_has_its_solutions(tmp_path):
    exercises, solutions = (path.read_text(encoding="utf-8") for path in gan().worksheet(tmp_path / "gan.md"))
    assert "Find the best critic" in exercises and "JS" in solutions and r"\log 2" not in exercises


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("derive", "cause"),
    [
        (lambda: autoencoder(guide=of_z(catalog.normal, mu=centre, sigma=layer("G", q, code))), "leaves its space"),
        (lambda: autoencoder(decoder(prior=positive)), "bound is minus infinity"),
        (lambda: autoencoder(guide=of_z(catalog.cauchy, **cauchy)), "heavy tails"),
        (lambda: autoencoder(guide=of_z(catalog.gamma, alpha=spread, beta=1)), "cannot be reparameterised"),
        (lambda: sg.variational(decoder(), guide=[]), "no draw of z"),
        (lambda: sg.variational(decoder(), guide=[standard], together=[(z,)]), "Leave out together"),
        (lambda: game(score, -score), "no best critic"),
        (lambda: game(-((score - 1) ** 2), -((score - 1) ** 2)), "tells the generator nothing"),
        (lambda: game(sigma * score, -score), "real holds sigma"),
        (lambda: logistic_game(output), "D leaves its space"),
        (lambda: logistic_game(code), "one number"),
        (lambda: logistic_game(model=decoder(catalog.bernoulli, p=image.applyfunc(sigmoid))), "x is discrete"),
    ],
)
def test_refusals(derive, cause):
    with pytest.raises(sg.SymgenError, match=cause):
        derive()


def scaled(expr):
    return expr * sp.Rational(101, 100)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("home", "name", "change", "derive"),
    [
        (network, "with_phi", scaled, autoencoder),
        (networks.Amortised, "closed", scaled, autoencoder),
        (networks, "_opened", scaled, autoencoder),
        (networks, "standardised", lambda own: own._replace(value=scaled(own.value)), autoencoder),
        (networks, "gradient", lambda terms: terms[1:], autoencoder),
        (critic, "_neatened", scaled, logistic_game),
        (critic, "KullbackLeibler", lambda own: own._replace(weight=2 * own.weight), logistic_game),
        (networks, "expand_logs", scaled, logistic_game),
    ],
    ids=["layer", "moment", "divergence", "draw", "gradient", "critic", "weight", "objective"],
)
def test_a_planted_error_is_caught(monkeypatch, home, name, change, derive):
    right = getattr(home, name)
    monkeypatch.setattr(home, name, lambda *arguments: change(right(*arguments)))
    with pytest.raises(Fault):
        derive()
