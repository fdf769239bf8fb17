"""Models of several variables that many tests share."""

import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick, previous

n, d, q, K, D, V, G = sp.symbols("n d q K D V G")
y, s, u, mu, nu, sigma, tau, theta, k, doc, word = sp.symbols("y s u mu nu sigma tau theta k doc word")
alpha, eta, kappa, g, a, b, t = sp.symbols("alpha eta kappa g a b t")
M = sp.MatrixSymbol
x, m, w, psi = (M(name, d, 1) for name in ("x", "m", "w", "psi"))
z, W, L = M("z", q, 1), M("W", d, q), M("L", d, d)
A, Q, R = M("A", q, q), M("Q", q, q), M("R", d, d)
p, topic = sp.IndexedBase("p", shape=(K,)), sp.IndexedBase("topic", shape=(V,))
moves = sp.IndexedBase("A", shape=(K,))
Real, Positive, Definite = sg.Real, sg.Positive, sg.PositiveDefinite


def factors(noise):
    return sg.Model(
        draw(z, cat.normal, per=n, mu=0, sigma=1),
        draw(x, cat.normal_variance, per=n, mu=W * z + m, sigma2=noise),
        data=[x],
        params={W: Real, m: Real, noise: Positive},
    )


def ppca():
    return factors(s)


def factor_analysis():
    return factors(psi)


def student():
    return sg.Model(
        draw(u, cat.gamma, per=n, alpha=nu / 2, beta=nu / 2),
        draw(y, cat.normal_variance, per=n, mu=mu, sigma2=s / u),
        data=[y],
        params={mu: Real, s: Positive, nu: Positive},
    )


def schools():
    return sg.Model(
        draw(mu, cat.normal, mu=0, sigma=5),
        draw(tau, cat.half_normal, sigma=5),
        draw(theta, cat.normal, per=n, mu=mu, sigma=tau),
        draw(y, cat.normal, per=n, mu=theta, sigma=s),
        data=[y],
        given={s: Positive},
    )


def clusters():
    return sg.Model(
        draw(p, cat.dirichlet, alpha=alpha),
        draw(L, cat.wishart, per=K, nu=nu, W=1),
        draw(m, cat.multivariate_normal_precision, per=K, mu=0, Lambda=kappa * L),
        draw(k, cat.categorical, per=n, p=p),
        draw(x, cat.multivariate_normal_precision, per=n, mu=pick(m, k), Lambda=pick(L, k)),
        data=[x],
        known={alpha: Positive, kappa: Positive, nu: Positive},
    )


def topics():
    return sg.Model(
        draw(topic, cat.dirichlet, per=K, alpha=eta),
        draw(p, cat.dirichlet, per=D, alpha=alpha),
        draw(k, cat.categorical, per=n, p=pick(p, doc)),
        draw(word, cat.categorical, per=n, p=pick(topic, k)),
        data=[word],
        given={doc: sg.Categories(D)},
        known={alpha: Positive, eta: Positive},
    )


def tastes():
    return sg.Model(
        draw(W, cat.gamma, alpha=0.3, beta=1),
        draw(z, cat.gamma, per=n, alpha=0.3, beta=1),
        draw(x, cat.poisson, per=n, lambda_=W * z),
        data=[x],
    )


def level():
    return sg.Model(
        draw(theta, cat.normal_variance, per=n, mu=previous(theta), sigma2=u, first={"mu": 0, "sigma2": 10**7}),
        draw(y, cat.normal_variance, per=n, mu=theta, sigma2=s),
        data=[y],
        params={u: Positive, s: Positive},
    )


def system():
    return sg.Model(
        draw(z, cat.multivariate_normal, per=n, mu=A * previous(z), Sigma=Q, first={"mu": 0, "Sigma": 1}),
        draw(x, cat.multivariate_normal, per=n, mu=W * z, Sigma=R),
        data=[x],
        params={A: Real, W: Real, Q: Definite, R: Definite},
    )


def probit():
    return sg.Model(
        draw(w, cat.normal, mu=0, sigma=10),
        draw(s, cat.normal, per=n, mu=sp.Trace(w.T * x), sigma=1),
        draw(y, cat.bernoulli, per=n, p=sp.Heaviside(s)),
        data=[y],
        given={x: Real},
    )


def group_effects():
    return sg.Model(
        draw(theta, cat.normal, per=G, mu=mu, sigma=tau),
        draw(y, cat.normal, per=n, mu=pick(theta, g), sigma=sigma),
        data=[y],
        given={g: sg.Categories(G)},
        params={mu: Real, tau: Positive, sigma: Positive},
    )


def random_slopes():
    return sg.Model(
        draw(a, cat.normal_variance, per=G, mu=mu, sigma2=u),
        draw(b, cat.normal_variance, per=G, mu=nu, sigma2=tau),
        draw(y, cat.normal_variance, per=n, mu=pick(a, g) + pick(b, g) * t, sigma2=s),
        data=[y],
        given={g: sg.Categories(G), t: Real},
        params={mu: Real, nu: Real, u: Positive, tau: Positive, s: Positive},
    )


def poisson_groups():
    return sg.Model(
        draw(theta, cat.normal, per=G, mu=0, sigma=tau),
        draw(y, cat.poisson, per=n, lambda_=sp.exp(mu + b * t + pick(theta, g))),
        data=[y],
        given={g: sg.Categories(G), t: Real},
        params={mu: Real, b: Real, tau: Positive},
    )


def hidden_markov():
    return sg.Model(
        draw(k, cat.categorical, per=n, p=pick(moves, previous(k)), first={"p": p}),
        draw(y, cat.normal, per=n, mu=pick(mu, k), sigma=pick(sigma, k)),
        data=[y],
        params={p: sg.Simplex, moves: sg.Simplex, mu: Real, sigma: Positive},
    )


def factor_mixture():
    return sg.Model(
        draw(k, cat.categorical, per=n, p=p),
        draw(z, cat.normal, per=n, mu=0, sigma=1),
        draw(x, cat.normal_variance, per=n, mu=pick(W, k) * z + pick(m, k), sigma2=psi),
        data=[x],
        params={p: sg.Simplex, W: Real, m: Real, psi: Positive},
    )


def logistic():
    return sg.Model(
        draw(w, cat.normal, mu=0, sigma=2),
        draw(y, cat.bernoulli, per=n, p=1 / (1 + sp.exp(-sp.Trace(w.T * x)))),
        data=[y],
        given={x: Real},
    )
