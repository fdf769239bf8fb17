"""Energies against enumeration, quadrature and other libraries."""

import pickle
import runpy
from functools import cache
from itertools import product

import numpy as np
import pycrfsuite
import pytest
import sympy as sp
from scipy import integrate, special

import symgen as sg
from symgen.record.steps import Evidence
from symgen.runtime.joint.draws import binary_draws
from tests.formulas import energies
from tests.formulas.energies import a, b, t, y

NAMES = ["boltzmann", "tagger", "gaussian_boltzmann", "ising", "softmax", "quartic", "counts", "precision"]


@cache
def derived(name):
    found = getattr(energies, name)()
    return found if isinstance(found, sg.Derivation) else sg.mle(found)


def corners(size, values=(0, 1)):
    return np.array(list(product(values, repeat=size)), float)


def machine(seed=0, d=4, H=3):
    random = np.random.default_rng(seed)
    return {"J": random.normal(size=(d, H)), "m": random.normal(size=d), "c": random.normal(size=H)}


def enumerated(rows, J, m, c):
    def log_masses(visible):
        hidden = corners(len(c))
        return special.logsumexp(visible @ J @ hidden.T + (visible @ m)[:, None] + hidden @ c, axis=1)

    return log_masses(rows) - special.logsumexp(log_masses(corners(len(m))))


def sequences(count=40, length=6, d=3):
    random = np.random.default_rng(1)
    tags = np.cumsum(random.random(count * length) < 0.3) % 3
    return tags, np.eye(3, d)[tags] + random.normal(size=(len(tags), d)), [length] * count


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("name", NAMES)
def test_every_box_is_checked(name):
    boxes = [step for step in derived(name).steps if step.boxed]
    assert boxes and [step.rule for step in boxes if step.evidence != Evidence.CHECKED] == []


@pytest.mark.parametrize("d, H", [(4, 3), (2, 5)])
def test_a_boltzmann_machine_matches_enumeration(d, H):
    params, rows, found = machine(d=d, H=H), corners(d)[[0, 1, 1, 3, 2]], derived("boltzmann")
    assert found.lambdify("log_likelihood")(rows, **params) == pytest.approx(enumerated(rows, **params).sum())
    for name, value in params.items():
        slopes = np.zeros(value.shape)
        for place in np.ndindex(value.shape):
            (step := np.zeros(value.shape))[place] = 1e-6
            up, down = (enumerated(rows, **params | {name: value + s}).sum() for s in (step, -step))
            slopes[place] = (up - down) / 2e-6
        assert found.lambdify(f"gradient:{name}")(rows, **params) == pytest.approx(slopes, abs=1e-6)


def test_draws_and_hidden_units_follow_the_model():
    fit, rows = derived("boltzmann").compile().with_params(**(params := machine())), corners(4)
    shares = np.bincount((fit.sample(20_000)["x"] @ [8, 4, 2, 1]).astype(int), minlength=16) / 20_000
    assert shares == pytest.approx(np.exp(enumerated(rows, **params)), abs=0.01)
    assert fit.infer(rows)["h"].mean == pytest.approx(special.expit(rows @ params["J"] + params["c"]))


def test_an_exact_fit_is_at_least_as_good_as_the_truth_and_weights_repeat_rows():
    estimator, params = derived("boltzmann").compile(), {"J": np.full((4, 1), 3.0), "m": np.full(4, -1.5), "c": [-6]}
    rows = estimator.with_params(**params).sample(3000)["x"]
    fit, (distinct, counts) = estimator.fit(rows, H=1), np.unique(rows, axis=0, return_counts=True)
    assert fit.converged and fit.log_likelihood == pytest.approx(enumerated(rows, **fit.params).sum())
    assert fit.log_likelihood > enumerated(rows, **params).sum()
    assert estimator.fit(distinct, weights=counts, H=1).log_likelihood == pytest.approx(fit.log_likelihood)


def test_persistent_chains_learn_and_claim_no_convergence():
    random, estimator = np.random.default_rng(0), derived("boltzmann").compile()
    rows = (random.random((3, 14)) < 0.5)[random.integers(3, size=600)] ^ (random.random((600, 14)) < 0.05)
    fit = estimator.fit(rows, H=12, epochs=100, batch=20, rate=0.1)
    assert not fit.converged and "no convergence" in repr(fit)
    assert fit.log_likelihood / 600 > -4.6  # Independent pixels give -8, and the truth -3.9.
    assert estimator.fit(np.tile(rows, 2), H=25, epochs=1).log_likelihood is None
    with pytest.raises(sg.SymgenError, match="2\\^25 terms.*epochs="):
        estimator.fit(np.tile(rows, 2), H=25)


def test_a_random_field_matches_enumeration():
    tags, rows, lengths = sequences()
    fit = derived("tagger").compile().fit(tags, f=rows, lengths=lengths)
    paths = corners(6, range(3)).astype(int)
    scores = fit.params["T"][paths[:, :-1], paths[:, 1:]].sum(1) + (rows[:6] @ fit.params["U"].T)[range(6), paths].sum(
        1
    )
    chances = special.softmax(scores)
    assert fit.predict(f=rows, lengths=lengths)[:6].tolist() == paths[scores.argmax()].tolist()
    assert fit.predict_proba(f=rows[:6]) == pytest.approx(np.einsum("p,pik->ik", chances, np.eye(3)[paths]))
    assert fit.score(tags[:6], f=rows[:6]) == pytest.approx(np.log(chances[(paths == tags[:6]).all(1)][0]))


def test_moves_may_depend_on_the_row():
    energy = sg.Energy(
        -a * t * y * sg.previous(y) - b * t * y, {y: {-1, 1}}, {a: sg.Real, b: sg.Real}, given={t: sg.Real}
    )
    estimator, pulls, paths = sg.mle(energy).compile(), np.array([1, -2, 0.5, 3, -1]), corners(5, (-1, 1))
    chances = special.softmax(0.7 * (paths[:, 1:] * paths[:, :-1]) @ pulls[1:] + 0.2 * paths @ pulls)
    fit, twice = estimator.with_params(a=0.7, b=0.2), {"t": np.tile(pulls, 2), "lengths": [5, 5]}
    assert fit.predict(**twice).tolist() == paths[chances.argmax()].tolist() * 2
    assert fit.predict_proba(**twice)[5:, 1] == pytest.approx(chances @ (paths > 0))
    many = {"t": np.tile(pulls, 3000), "lengths": [5] * 3000}
    assert estimator.fit(fit.sample(15_000, **many)["y"], **many).params == pytest.approx(
        {"a": 0.7, "b": 0.2}, abs=0.03
    )


def test_a_random_field_matches_crfsuite(tmp_path):
    tags, rows, lengths = sequences()
    items = [[dict(zip("abc", row, strict=True)) for row in own] for own in rows.reshape(40, 6, 3)]
    options = {"c2": 0.5, "epsilon": 1e-9, "delta": 0, "feature.minfreq": -1e9, "feature.possible_transitions": True}
    trainer, peer = pycrfsuite.Trainer("lbfgs", options, verbose=False), pycrfsuite.Tagger()
    for own, labels in zip(items, tags.astype(str).reshape(40, 6), strict=True):
        trainer.append(own, labels)
    trainer.train(str(tmp_path / "model"))
    peer.open(str(tmp_path / "model"))
    fit = derived("tagger").compile().fit(tags.astype(str), f=rows, lengths=lengths)
    for (before, now), weight in peer.info().transitions.items():
        assert fit.params["T"][int(before), int(now)] == pytest.approx(weight, abs=1e-4)
    assert fit.predict(f=rows, lengths=lengths).tolist() == [tag for own in items for tag in peer.tag(own)]


def test_an_ising_model_matches_the_moments():
    rows = np.sign(np.random.default_rng(0).normal(size=(300, 4)) @ (np.eye(4) + 0.3))
    coupling, spins = derived("ising").compile().fit(rows).params["A"], corners(4, (-1, 1))
    chances = special.softmax(np.einsum("sj,jk,sk->s", spins, coupling, spins) / 2)
    assert spins.T * chances @ spins == pytest.approx(rows.T @ rows / 300, abs=1e-6)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", ["quartic", "counts", "precision"])
def test_an_unbounded_variable_matches_its_statistics(name):
    random, fit = np.random.default_rng(0), derived(name).compile().fit
    if name == "precision":
        rows = random.normal(size=(50, 3)) @ random.normal(size=(3, 3)) + 5
        assert fit(rows).params["A"] == pytest.approx(np.linalg.inv(np.cov(rows.T, bias=True)), rel=1e-5)
    elif name == "counts":
        own, values = fit(data := random.binomial(12, 0.3, 200)).params, np.arange(200)
        chances = special.softmax(own["a"] * values - own["b"] * special.gammaln(values + 1))
        assert chances @ values == pytest.approx(data.mean())
    else:
        found = fit(data := random.normal(size=200) / 2 + random.choice([-1, 1], 200))
        energy = np.poly1d([found.params["a"], 0, -found.params["b"], 0, 0])
        mass = integrate.quad(lambda v: np.exp(-energy(v)), -9, 9)[0]
        assert found.log_likelihood == pytest.approx(-energy(data).sum() - 200 * np.log(mass))


def test_tails_may_be_too_heavy_for_a_variance():
    estimator, values = (
        sg.mle(sg.Energy(a * sp.log(1 + y**2), {y: sg.Real}, {a: sg.Positive})).compile(),
        np.array([-9, 0.5, 2]),
    )
    fit = estimator.fit(values)
    assert estimator.log_likelihood(values, a=1) == pytest.approx(-np.log(np.pi * (1 + values**2)).sum())
    assert np.diff(special.digamma(fit.params["a"] + np.array([-0.5, 0]))) == pytest.approx(
        np.log1p(values**2).mean(), rel=1e-5
    )


def test_a_normaliser_that_diverges_is_refused():
    with pytest.raises(sg.SymgenError, match="normaliser diverges"):
        sg.mle(sg.Energy(a * y**3, data={y: sg.Real}, params={a: sg.Real})).compile().fit([1.0, 2, -1])


def test_spins_that_always_agree_are_refused():
    spins = sp.IndexedBase("s", shape=(2,))
    energy = sg.Energy(-a * (sp.Sum(spins[t], (t, 1, 2)) ** 2 - 2) / 2, {spins: {-1, 1}}, {a: sg.Real})
    with pytest.raises(sg.SymgenError, match="keeps rising as a goes to infinity"):
        sg.mle(energy).compile().fit([[1, 1], [-1, -1], [1, 1]])


def test_separable_classes_are_refused():
    estimator = sg.mle(
        sg.Energy(-y * (a * t + b), {y: sg.Binary}, {a: sg.Real, b: sg.Real}, given={t: sg.Real})
    ).compile()
    with pytest.raises(sg.SymgenError, match="keeps rising.*separable"):
        estimator.fit([0, 0, 1, 1], t=[1, 2, 3, 4])


@pytest.mark.parametrize(
    "question, answer, is_right",
    [
        ("free_energy", "-m^T x - sum_k log(1 + exp(c_k + sum_j J_jk x_j))", True),
        ("free_energy", "-m^T x + sum_k log(1 + exp(c_k + sum_j J_jk x_j))", False),
        ("conditional:h", "P(h_k = 1 | x) = 1/(1 + exp(-c_k - sum_j J_jk x_j))", True),
        ("conditional:h", "Bernoulli(sigmoid(J^T x + c))", True),
        ("conditional:h", "sigmoid(J^T x)", False),
        ("gradient:J", "E_data[x h^T] - E_model[x h^T]", True),
        ("gradient:J", "E_model[x h^T] - E_data[x h^T]", False),
        ("gradient:m", "sum_i x_i - n E_model[x]", True),
        ("gradient:m", "sum_i x_i", False),
    ],
)
def test_answers(question, answer, is_right):
    assert derived("boltzmann").check(question, answer).status == ("correct" if is_right else "wrong")


def test_answers_about_a_chain():
    found = derived("tagger")
    assert found.check("gradient:T", "sum_{i=2}^n (1[y_{i-1}=j] 1[y_i=k] - P(y_{i-1}=j, y_i=k))")
    assert found.check("conditional:y", "p ∝ exp(sum_{i=2}^n T[y_{i-1},y_i] + sum_i sum_j U[y_i,j] f_ij)")
    assert found.check("gradient:U", "sum_i 1[y_i = k] f_ij").status == "wrong"


def test_a_fit_is_pickled_and_exported(tmp_path):
    tags, rows, lengths = sequences()
    fit = (estimator := derived("tagger").compile()).fit(tags, f=rows, lengths=lengths)
    exported = runpy.run_path(estimator.save(tmp_path / "tagger.py"))["fit"](tags, f=rows, lengths=lengths)
    for other in (pickle.loads(pickle.dumps(fit)), exported):
        assert other.predict_proba(f=rows) == pytest.approx(fit.predict_proba(f=rows))


def test_the_results_are_expressions():
    found = derived("boltzmann")
    assert found.free_energy.has(sp.log) and found.gradient["J"].shape == energies.J.shape
    assert isinstance(found.conditionals["h"], sg.Family)


@pytest.mark.parametrize("chance", [3e-6, 2e-5, 0.3, 1 - 1e-5])
def test_binary_draws_have_their_chance_however_small(chance):
    shape = (4_000_000,)
    drawn = binary_draws(np.random.default_rng(0), shape, np.broadcast_to(np.log(chance / (1 - chance)), shape))
    assert drawn.mean() == pytest.approx(chance, abs=3 * np.sqrt(chance * (1 - chance) / shape[0]))
