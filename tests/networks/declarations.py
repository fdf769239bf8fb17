"""A decoder, a guide and a critic, with what varies between tests as arguments."""

import sympy as sp

import symgen as sg
from symgen import catalog, draw

n, d, q, H, sigma, score = sp.symbols("n d q H sigma score")
x, z = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("z", q, 1)


def layer(name, size, vector):
    return sp.MatrixSymbol(name, size, vector.rows) * vector + sp.MatrixSymbol(name + "0", size, 1)


def weights(*parts):
    return dict.fromkeys(sorted(sp.Tuple(*parts).atoms(sp.MatrixSymbol) - {x, z}, key=str), sg.Real)


def sigmoid(t):
    return 1 / (1 + sp.exp(-t))


image = layer("B", d, layer("A", H, z).applyfunc(sp.tanh))
code = layer("E", H, x).applyfunc(sp.tanh)
centre, spread = layer("F", q, code), layer("G", q, code).applyfunc(sp.exp)
output = sp.Trace(layer("F", 1, code))
standard = draw(z, catalog.normal, per=n, mu=0, sigma=1)


def of_z(family, **arguments):
    return draw(z, family, per=n, **arguments)


def decoder(family=catalog.normal, prior=standard, **arguments):
    own = draw(x, family, per=n, **(arguments or {"mu": image, "sigma": sigma}))
    scales = {sigma: sg.Positive} if sigma in own.arguments.values() else {}
    return sg.Model(prior, own, data=[x], params=weights(*own.arguments.values()) | scales)


def autoencoder(model=None, guide=None):
    guide = guide or of_z(catalog.normal, mu=centre, sigma=spread)
    return sg.variational(model or decoder(), guide=[guide], params=weights(*guide.arguments.values()))


def game(real, fake, space=sg.Real, critic=output, model=None):
    model = model or decoder()
    return sg.adversarial(model, real=real, fake=fake, score={score: space}, critic=critic, params=weights(critic))


def logistic_game(critic=None, model=None):
    return game(sp.log(score), sp.log(1 - score), sp.Interval.open(0, 1), critic or sigmoid(output), model)
