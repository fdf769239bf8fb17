"""Independent copies, and families of vectors and matrices."""

import numpy as np
import sympy as sp
from scipy import stats

import symgen as sg
from tests.array_cases.pieces import (
    Case,
    P,
    R,
    S,
    X,
    centre,
    d,
    family,
    gaussian,
    groups,
    labels,
    mvn,
    rows,
    s,
    shares,
    v,
)

CASES = {
    "independent normals": Case(
        sg.independent(sg.catalog.normal), rows, lambda mu, sigma: stats.norm(mu, sigma).logpdf(rows)
    ),
    "independent uniforms": Case(
        sg.independent(sg.catalog.uniform),
        rows,
        lambda a, b: np.where((rows >= a) & (rows <= b), -np.log(b - a), -np.inf),
    ),
    "independent laplaces": Case(
        sg.independent(sg.catalog.laplace), rows, lambda mu, b: stats.laplace(mu, b).logpdf(rows)
    ),
    "independent betas": Case(
        sg.independent(sg.catalog.beta), shares, lambda alpha, beta: stats.beta(alpha, beta).logpdf(shares), "implicit"
    ),
    "independent cauchys": Case(
        sg.independent(sg.catalog.cauchy), rows, lambda mu, gamma: stats.cauchy(mu, gamma).logpdf(rows), "implicit"
    ),
    "independent weibulls": Case(
        sg.independent(sg.catalog.weibull),
        shares,
        lambda k, **others: stats.weibull_min(k, scale=others["lambda"]).logpdf(shares),
        "implicit",
    ),
    "independent categoricals": Case(
        sg.independent(sg.catalog.categorical),
        np.column_stack([groups, labels - 1]),
        lambda p: np.log(p[0, groups] * p[1, labels - 1]),
        constraint=lambda p: p.sum(axis=1) - 1,
    ),
    "gaussian in another order": Case(
        family(
            gaussian(sp.Trace(S.I * (centre - v) * (centre - v).T), sp.det(S)),
            {v: R},
            {S: sg.PositiveDefinite, centre: R},
        ),
        rows,
        lambda S, mu: mvn(rows - mu, S),
    ),
    "gaussian multiplied out": Case(
        family(
            gaussian(
                sp.Trace(v.T * S * v) - 2 * sp.Trace(centre.T * S * v) + sp.Trace(centre.T * S * centre), sp.det(S.I)
            ),
            {v: R},
            {centre: R, S: sg.PositiveDefinite},
        ),
        rows,
        lambda mu, S: mvn(rows - mu, np.linalg.inv(S)),
    ),
    "gaussian with known mean": Case(
        sg.catalog.multivariate_normal.fix("mu"),
        rows,
        lambda Sigma: mvn(rows - [1, 0, 0], Sigma),
        values={"mu": [1, 0, 0]},
    ),
    "gaussian with known shape": Case(
        family(
            gaussian(sp.Trace((v - centre).T * (s * S).I * (v - centre)), sp.det(s * S)),
            {v: R},
            {centre: R, s: P},
            known={S: sg.PositiveDefinite},
        ),
        rows,
        lambda mu, s: mvn(rows - mu, s * (np.eye(3) + 1)),
        values={"S": np.eye(3) + 1},
    ),
    "diagonal gaussian": Case(sg.catalog.diagonal_normal, rows, lambda mu, v: stats.norm(mu, np.sqrt(v)).logpdf(rows)),
    "wishart": Case(
        family(
            sp.det(X) ** ((6 - d - 1) / 2) * sp.exp(-sp.Trace(S.I * X) / 2) / sp.det(S) ** 3,
            {X: sg.PositiveDefinite},
            {S: sg.PositiveDefinite},
            normalised=False,
        ),
        scatters := rows.reshape(-1, 6, 3).mT @ rows.reshape(-1, 6, 3),
        lambda S: (
            np.log(np.linalg.det(scatters) / np.linalg.det(S) ** 3)
            - np.trace(np.linalg.solve(S, scatters), axis1=1, axis2=2) / 2
        ),
    ),
    "multivariate t": Case(
        family(
            sp.gamma((5 + d) / 2)
            / (sp.gamma(sp.S(5) / 2) * (5 * sp.pi) ** (d / 2) * sp.sqrt(sp.det(S)))
            * (1 + sp.Trace((v - centre).T * S.I * (v - centre)) / 5) ** (-(5 + d) / 2),
            {v: R},
            {centre: R, S: sg.PositiveDefinite},
        ),
        rows,
        lambda mu, S: stats.multivariate_t(mu, (S + S.T) / 2, 5).logpdf(rows),
        "implicit",
    ),
}
