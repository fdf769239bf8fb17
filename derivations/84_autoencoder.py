import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "The variational autoencoder"
remarks = "A network decodes a few latent numbers into an observation, and another stands in for their posterior."

n, d, K, H, s = sp.symbols("n d K H s")
x, z = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("z", K, 1)


def _layer(name, size, vector):
    return sp.MatrixSymbol(name, size, vector.rows) * vector + sp.MatrixSymbol(name.lower(), size, 1)


def _weights(*parts):
    return dict.fromkeys(sorted(sp.Tuple(*parts).atoms(sp.MatrixSymbol) - {x, z}, key=str), sg.Real)


def _autoencoder(mean):
    model = sg.Model(
        draw(z, catalog.normal, per=n, mu=0, sigma=1),
        draw(x, catalog.normal, per=n, mu=mean, sigma=s),
        data=[x],
        params=_weights(mean) | {s: sg.Positive},
    )
    code = _layer("C", H, x).applyfunc(sp.tanh)
    centre, spread = _layer("U", K, code), _layer("V", K, code).applyfunc(sp.exp)
    guide = [draw(z, catalog.normal, per=n, mu=centre, sigma=spread)]
    return sg.variational(model, guide=guide, params=_weights(centre, spread))


_random = np.random.default_rng(0)
_angles = _random.uniform(0, np.pi, 500)
_rows = (np.column_stack([np.cos(_angles), np.sin(_angles)]) + _random.normal(0, 0.05, (500, 2))).round(2)

autoencoder = _autoencoder(_layer("B", d, _layer("A", H, z).applyfunc(sp.tanh)))
autoencoder.options.update(title="A decoder with a hidden layer, on a simulated arc", data=_rows, K=1, H=16, epochs=400)

linear = _autoencoder(_layer("B", d, z))
linear.options.update(title="A linear decoder: probabilistic PCA, whose bound needs no draws")
