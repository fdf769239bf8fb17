import numpy as np
import sympy as sp

import symgen as sg

title = "The perceptron and the lasso"
remarks = "Two more losses with kinks. The data are simulated."

d, j, y, b, strength = sp.symbols("d j y b lambda")
x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
_product = sp.Trace(w.T * x)

_random = np.random.default_rng(2)
_signs, _rows = np.tile([-1, 1], 20), _random.normal(size=(40, 5)).round(2)

_mistakes = sg.Risk(
    sp.Max(0, -y * (_product + b)),
    data={y: {-1, 1}},
    given={x: sg.Real},
    params={w: sg.Real, b: sg.Real},
    predictor=_product + b,
)
perceptron = sg.minimise(_mistakes, method="online")
perceptron.options.update(title="The perceptron", data=_signs, x=_rows[:, :2] + 1.5 * _signs[:, None] + [2, 0])

_sparse = sg.Risk(
    (y - _product) ** 2 / 2,
    penalty=strength * sp.Sum(sp.Abs(w[j, 0]), (j, 0, d - 1)),
    data={y: sg.Real},
    given={x: sg.Real},
    params={w: sg.Real},
    known={strength: sg.Positive},
)
lasso = sg.minimise(_sparse)
_responses = (_rows @ [2, 0, -1, 0, 0] + _random.normal(size=40)).round(2)
lasso.options.update(title="The lasso", data=_responses, x=_rows, values={strength: 12})
