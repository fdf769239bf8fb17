import numpy as np
import sympy as sp

import symgen as sg

title = "The restricted Boltzmann machine"
remarks = (
    "An undirected model gives each state an energy, and its normaliser is the hard part. The data are simulated: "
    "pictures of 4 by 4 pixels, in which each row and each column is a bar with probability 0.2."
)

d, H = sp.symbols("d H")
v, a, h, b = (sp.MatrixSymbol(name, size, 1) for name, size in (("v", d), ("a", d), ("h", H), ("b", H)))
W = sp.MatrixSymbol("W", d, H)

_machine = sg.Energy(
    -sp.Trace(v.T * W * h + a.T * v + b.T * h),
    data={v: sg.Binary},
    latent={h: sg.Binary},
    params={W: sg.Real, a: sg.Real, b: sg.Real},
)

_bars = np.random.default_rng(0).random((1000, 2, 4)) < 0.2
_pictures = (_bars[:, 0, :, None] | _bars[:, 1, None, :]).reshape(-1, 16)

machine = sg.mle(_machine)
machine.options.update(data=_pictures, H=8, epochs=150, batch=50, rate=0.5)
