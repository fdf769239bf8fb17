"""A density that is written from scratch, and whose estimate is the root of a quadratic."""

import sympy as sp

import symgen as sg

title = "Choosing a root"
remarks = "The likelihood equation of this lifetime model is a quadratic. Only one of its roots is positive."

x, theta = sp.symbols("x theta")

lindley = sg.mle(
    sg.Family(
        theta**2 / (1 + theta) * (1 + x) * sp.exp(-theta * x),
        data={x: sg.NonNegative},
        params={theta: sg.Positive},
        name="Lindley",
    )
)
