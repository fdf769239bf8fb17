"""Probability mass functions."""

import sympy as sp

from symgen.algebra.spaces import Binary, Counts, NonNegative, Positive, UnitInterval
from symgen.model.family import Family

_x, _p, _m, _r, _s, _lambda = sp.symbols("x p m r s lambda")

bernoulli = Family(_p**_x * (1 - _p) ** (1 - _x), data={_x: Binary}, params={_p: UnitInterval}, name="Bernoulli")
binomial = Family(
    sp.binomial(_m, _x) * _p**_x * (1 - _p) ** (_m - _x),
    data={_x: sp.Range(0, _m + 1)},
    params={_p: UnitInterval},
    known={_m: sp.S.Naturals0},
    name="Binomial",
)
geometric = Family(
    _p * (1 - _p) ** (_x - 1),
    data={_x: sp.S.Naturals},
    params={_p: sp.Interval.Lopen(0, 1)},
    name="Geometric",
)
poisson = Family(
    _lambda**_x * sp.exp(-_lambda) / sp.factorial(_x),
    data={_x: Counts},
    params={_lambda: NonNegative},
    name="Poisson",
)
zero_truncated_poisson = Family(
    _lambda**_x / ((sp.exp(_lambda) - 1) * sp.factorial(_x)),
    data={_x: sp.S.Naturals},
    params={_lambda: Positive},
    name="Zero-truncated Poisson",
)
negative_binomial = Family(
    sp.gamma(_x + _r) / (sp.gamma(_r) * sp.factorial(_x)) * _p**_r * (1 - _p) ** _x,
    data={_x: Counts},
    params={_r: Positive, _p: sp.Interval.open(0, 1)},
    name="Negative binomial",
)
logarithmic = Family(
    -(_p**_x) / (_x * sp.log(1 - _p)),
    data={_x: sp.S.Naturals},
    params={_p: sp.Interval.open(0, 1)},
    name="Logarithmic series",
)
zeta = Family(_x**-_s / sp.zeta(_s), data={_x: sp.S.Naturals}, params={_s: sp.Interval.open(1, sp.oo)}, name="Zeta")
