"""Five classifiers on the same simulated data, each derived from its declaration."""

import numpy as np
import sympy as sp

import symgen as sg
from symgen.writing import Field, Plot, Series, Table, step

d, y, b = sp.symbols("d y b")
x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
_score, _ridge = sp.Trace(w.T * x) + b, sp.Trace(w.T * w) / 2


def _linear(loss, penalty=0, method=None, **options):
    risk = sg.Risk(loss, {y: {-1, 1}}, {w: sg.Real, b: sg.Real}, {x: sg.Real}, penalty=penalty, predictor=_score)
    estimator = sg.minimise(risk, method).compile()
    return lambda rows, signs, new: estimator.fit(signs, x=rows, **options).predict(x=new)


_bayes, _votes = sg.classifier(sg.catalog.diagonal_normal).compile(), sg.mle(sg.catalog.categorical).compile()
_METHODS = {
    "naive Bayes": lambda rows, signs, new: _bayes.fit(rows, signs).predict_proba(new)[:, 1] - 0.5,
    "logistic regression": _linear(sp.log(1 + sp.exp(-y * _score)), _ridge),
    "perceptron": _linear(sp.Max(0, -y * _score), method="online", epochs=5),
    "SVM": _linear(sp.Max(0, 1 - y * _score), _ridge),
    "5 neighbours": lambda rows, signs, new: _votes.fit_near(signs, near=rows, at=new).params["p"][:, 1] - 0.5,
}
"""Each gives new rows a score whose sign is the class."""

_random = np.random.default_rng(0)


def _drawn(count, shift, correlation):
    """Two normal classes whose means are `shift` either side of zero."""
    signs, spread = np.resize([-1, 1], count), correlation + (1 - correlation) * np.eye(len(shift))
    return _random.normal(size=(count, len(shift))) @ np.linalg.cholesky(spread).T + np.outer(signs, shift), signs


def _boundaries(rows, signs):
    axis = np.linspace(-4, 4, 90)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    scores = (method(rows, signs, grid).reshape(90, 90) for method in _METHODS.values())
    fields = tuple(Field(axis, axis, own.tolist(), k, False) for k, own in enumerate(scores))
    keys = (Series("line", name, [], [], k) for k, name in enumerate(_METHODS))
    points = (Series(kind, f"y = {s}", *rows[signs == s].T, -1) for kind, s in (("points", -1), ("rings", 1)))
    return Plot("", ("Five boundaries from the same 100 observations.",), "x[1]", "x[2]", (*keys, *points), (), fields)


def _learning_curves(shift, correlation, caption):
    sizes, (new, truth) = (10, 20, 40, 80, 160, 320), _drawn(1000, shift, correlation)
    samples = [[_drawn(size, shift, correlation) for _ in range(10)] for size in sizes]
    errors = {
        name: [np.mean([np.sign(method(*sample, new)) != truth for sample in own]) for own in samples]
        for name, method in _METHODS.items()
    }
    series = tuple(Series("line", name, range(6), own, k) for k, (name, own) in enumerate(errors.items()))
    rows = tuple(((name,), *((f"{own[k]:.2f}",) for k in (0, 2, -1))) for name, own in errors.items())
    table = Table("", (("error on new data",), *((f"n = {sizes[k]}",) for k in (0, 2, -1))), rows)
    return [Plot("", (caption,), "observations", "error", series, tuple(map(str, sizes))), table]


comparison = sg.handwritten(
    "Generative or discriminative?",
    {
        "Two ways to classify": [
            step(
                "A generative method models how each class produces its observations, and then applies Bayes' theorem. "
                "Naive Bayes is one: it takes the features to be independent and normal within each class."
            ),
            step(
                "A discriminative method goes straight for the boundary. Logistic regression, the perceptron and the "
                "support vector machine each minimise a loss over linear boundaries; the first and the last also "
                "penalise long weights. Nearest neighbours assumes no shape, and lets the closest observations vote."
            ),
        ],
        "Boundaries": [
            step(
                "Here the two features have a correlation of 0.8 in each class, and the classes differ only in the "
                "first. The best boundary is a slanted line. Naive Bayes cannot see the correlation, and so misses it."
            ),
            _boundaries(*_drawn(100, [0.8, 0], 0.8)),
        ],
        "When the generative model is right": [
            step(
                "Now there are ten independent features, as naive Bayes assumes. Each point is the error on 1,000 new "
                "observations, averaged over ten samples. With enough data the right model is as good as any method."
            ),
            *_learning_curves([0.4] * 10, 0, "Learning curves, with independent features."),
        ],
        "When it is wrong": [
            step(
                "With a correlation of 0.8, and classes that differ in five of the ten features, no amount of data "
                "mends naive Bayes. The discriminative methods assume less, and keep improving."
            ),
            *_learning_curves([0.4] * 5 + [0] * 5, 0.8, "Learning curves, with correlated features."),
        ],
    },
)
