"""The derivations whose estimators `joint_rows` times."""

from collections.abc import Callable

import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick, previous

n, d, q, K, D, V = sp.symbols("n d q K D V")
y, s, u, nu, theta, k, doc, word, alpha, eta, kappa = sp.symbols("y s u nu theta k doc word alpha eta kappa")
x, m, psi = (sp.MatrixSymbol(name, d, 1) for name in ("x", "m", "psi"))
z, W = sp.MatrixSymbol("z", q, 1), sp.MatrixSymbol("W", d, q)
p = sp.IndexedBase("p", shape=(K,))


def factor_analysis() -> sg.Derivation:
    model = sg.Model(
        draw(z, cat.normal, per=n, mu=0, sigma=1),
        draw(x, cat.normal_variance, per=n, mu=W * z + m, sigma2=psi),
        data=[x],
        params={W: sg.Real, m: sg.Real, psi: sg.Positive},
    )
    return sg.em(model)


def topic_model(verb: Callable[..., sg.Derivation] = sg.variational) -> sg.Derivation:
    topic = sp.IndexedBase("topic", shape=(V,))
    model = sg.Model(
        draw(topic, cat.dirichlet, per=K, alpha=eta),
        draw(p, cat.dirichlet, per=D, alpha=alpha),
        draw(k, cat.categorical, per=n, p=pick(p, doc)),
        draw(word, cat.categorical, per=n, p=pick(topic, k)),
        data=[word],
        given={doc: sg.Categories(D)},
        known={alpha: sg.Positive, eta: sg.Positive},
    )
    return verb(model)


def bayesian_mixture() -> sg.Derivation:
    L = sp.MatrixSymbol("L", d, d)
    model = sg.Model(
        draw(p, cat.dirichlet, alpha=alpha),
        draw(L, cat.wishart, per=K, nu=nu, W=1),
        draw(m, cat.multivariate_normal_precision, per=K, mu=0, Lambda=kappa * L),
        draw(k, cat.categorical, per=n, p=p),
        draw(x, cat.multivariate_normal_precision, per=n, mu=pick(m, k), Lambda=pick(L, k)),
        data=[x],
        known={alpha: sg.Positive, kappa: sg.Positive, nu: sg.Positive},
    )
    return sg.variational(model, together=[(m, L)])


def local_level() -> sg.Derivation:
    model = sg.Model(
        draw(theta, cat.normal_variance, per=n, mu=previous(theta), sigma2=u, first={"mu": 0, "sigma2": 10**7}),
        draw(y, cat.normal_variance, per=n, mu=theta, sigma2=s),
        data=[y],
        params={u: sg.Positive, s: sg.Positive},
    )
    return sg.em(model)


def dynamical_system() -> sg.Derivation:
    A, Q, R = sp.MatrixSymbol("A", q, q), sp.MatrixSymbol("Q", q, q), sp.MatrixSymbol("R", d, d)
    model = sg.Model(
        draw(z, cat.multivariate_normal, per=n, mu=A * previous(z), Sigma=Q, first={"mu": 0, "Sigma": 1}),
        draw(x, cat.multivariate_normal, per=n, mu=W * z, Sigma=R),
        data=[x],
        params={A: sg.Real, W: sg.Real, Q: sg.PositiveDefinite, R: sg.PositiveDefinite},
    )
    return sg.em(model)


DERIVATIONS = (factor_analysis, topic_model, bayesian_mixture, local_level, dynamical_system)
