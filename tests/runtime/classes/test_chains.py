"""The passes along a chain, against loops that take one step at a time."""

import numpy as np
import pytest

import symgen as sg
from symgen.codegen import compiled  # noqa: F401 - it installs the back end.
from symgen.runtime.classes.chains import followed, forward, forward_backward, smoothed_plainly, viterbi


def best_score(emissions, moves, starts):
    best = np.zeros(len(moves))
    for own, is_start in zip(emissions.T, starts, strict=True):
        best = own + (best.max() if is_start else (best[:, None] + moves).max(axis=0))
    return best.max()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("steps", [1, 2, 129, 1001, 9000])
@pytest.mark.parametrize(
    "transitions", [np.full((3, 3), 0.1) + 0.7 * np.eye(3), np.eye(3), np.tri(3).T / [[3], [2], [1]]]
)
@np.errstate(all="ignore")
def test_viterbi_finds_a_best_path(backend, steps, transitions):
    random = np.random.default_rng(steps)
    emissions, starts = random.normal(size=(3, steps)), random.random(steps) < 0.002
    starts[0] = True
    with sg.using(backend=backend):
        path = viterbi(emissions.copy(), transitions, starts)
        assert viterbi(np.where(np.arange(steps) == steps // 2, -np.inf, emissions), transitions, starts) is None
    score = emissions[path, np.arange(steps)].sum() + np.log(transitions)[path[:-1], path[1:]][~starts[1:]].sum()
    assert score == pytest.approx(best_score(emissions, np.log(transitions), starts), abs=1e-9)


def step_by_step(emissions, transitions, starts):
    """The log-likelihood, the posteriors and the expected transitions."""
    factors, filtered, totals = np.exp(emissions.T), [], []
    for own, is_start in zip(factors, starts, strict=True):
        totals.append((reached := own * (1 if is_start else filtered[-1] @ transitions)).sum())
        filtered.append(reached / totals[-1])
    after, moves = np.ones(factors.shape), np.zeros(transitions.shape)
    for t in np.flatnonzero(~starts)[::-1]:
        after[t - 1] = transitions @ (onward := factors[t] * after[t] / totals[t])
        moves += transitions * np.outer(filtered[t - 1], onward)
    return np.log(totals).sum(), (filtered * after).T, moves


@pytest.mark.parametrize("breaks", [0, 0.003])
@pytest.mark.parametrize(("leaving", "noise"), [(0.2, 2), (0.02, 1), (1e-9, 0.1)])
@pytest.mark.parametrize(("states", "steps"), [(2, 7000), (4, 300), (12, 8300), (40, 700)])
@np.errstate(all="ignore")
def test_chains_of_any_width_and_memory(states, steps, leaving, noise, breaks):
    random = np.random.default_rng(steps)
    transitions = (1 - leaving) * np.eye(states) + leaving * random.dirichlet(np.ones(states), states)
    emissions, starts = noise * random.normal(size=(states, steps)), random.random(steps) < breaks
    starts[0] = True
    with sg.using(backend="numpy"):
        path, total, found = (
            way(emissions.copy(), transitions, starts) for way in (viterbi, forward, forward_backward)
        )
    score = emissions[path, np.arange(steps)].sum() + np.log(transitions)[path[:-1], path[1:]][~starts[1:]].sum()
    assert score == pytest.approx(best_score(emissions, np.log(transitions), starts), abs=1e-8)
    loglik, posteriors, moves = step_by_step(emissions, transitions, starts)
    assert [total, found.log_likelihood] == pytest.approx([loglik] * 2, abs=1e-8)
    np.testing.assert_allclose(found.posteriors, posteriors, 1e-9)
    np.testing.assert_allclose(found.moves, moves, 1e-9)


@pytest.mark.parametrize("steps", [0, 5, 257, 1000])
def test_choices_are_followed(steps):
    choices, state = np.random.default_rng(0).integers(200, size=(200, steps), dtype=np.uint8), 0
    assert followed(choices).tolist() == [state := own[state] for own in choices.T.tolist()]


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_several_chains_at_once_are_each_chain_alone(backend):
    random, starts = np.random.default_rng(0), np.arange(400) % 333 == 0
    emissions = -0.1 * random.exponential(size=(2, 3, 400))
    transitions = np.array([random.dirichlet(np.ones(3), 3), 0.997 * np.eye(3) + 0.001])
    with sg.using(backend=backend):
        gains, posteriors, moves = smoothed_plainly(emissions.copy(), transitions, starts)
    for k in range(2):
        alone = forward_backward(emissions[k], transitions[k], starts)
        assert gains[k].sum() == pytest.approx(alone.log_likelihood)
        assert posteriors[k] == pytest.approx(alone.posteriors) and moves[k] == pytest.approx(alone.moves)
