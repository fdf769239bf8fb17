"""Models as users write them, each with a prior on every unknown, and one table of data that serves them all."""

import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick, previous

n, d, q, K, G, H = sp.symbols("n d q K G H")
a, b, c, s, u, v, k, mu, tau, rho, theta = sp.symbols("a b c s u v k mu tau rho theta")
t, g, h, size, lag, rival = sp.symbols("t g h size lag rival")
y, walk, count, wins, flag, wait, share, word = sp.symbols("y walk count wins flag wait share word")
M = sp.MatrixSymbol
x, w, m, scales, ticks, counts, row = (M(name, d, 1) for name in ["x", "w", "m", "scales", "ticks", "counts", "row"])
z, ard, W, L, B = M("z", q, 1), M("ard", q, 1), M("W", d, q), M("L", d, d), M("B", d, d)
state, pair, S = M("state", 2, 1), M("pair", 2, 1), M("S", 2, 2)
p, move = (sp.IndexedBase(name, shape=(K,)) for name in ("p", "move"))
tally, mix = (sp.IndexedBase(name, shape=(d,)) for name in ("tally", "mix"))
normal, variance, gamma, precise = cat.normal, cat.normal_variance, cat.gamma, cat.multivariate_normal_precision
GIVEN = {t: sg.Real, x: sg.Real, lag: sg.Real, size: sg.Counts}
GIVEN |= {g: sg.Categories(G), rival: sg.Categories(G), h: sg.Categories(H)}
SIZES = {"K": 2, "q": 2}


def table(rows=60):
    random = np.random.default_rng(0)
    found = {"t": random.normal(size=rows), "x": random.normal(size=(rows, 3)), "g": np.arange(rows) % 6}
    found |= {"h": random.integers(4, size=rows), "rival": (found["g"] + random.integers(1, 6, rows)) % 6}
    line = found["x"] @ [0.6, 0, -0.4] + 0.5 * found["t"] + np.linspace(-1, 1, 6)[found["g"]] + 0.4 * found["h"] - 0.6
    found |= {"y": 1 + line + 0.5 * random.standard_t(4, rows), "count": random.poisson(np.exp(0.7 + line))}
    found |= {"size": random.integers(5, 20, rows), "flag": 1 * (line > random.logistic(size=rows))}
    found |= {"wins": random.binomial(found["size"], 1 / (1 + np.exp(-line))), "share": random.beta(2, 3, rows)}
    found |= {"wait": random.exponential(np.exp(line)), "word": random.integers(3, size=rows)}
    found["walk"] = np.cumsum(0.4 * random.normal(size=rows)) + 0.4 * random.normal(size=rows)
    found["lag"] = np.roll(found["walk"], 1)
    found["row"] = np.outer(line, [1, -1, 2]) + random.normal(size=(rows, 3))
    found |= {"ticks": 1 * (found["row"] > 0), "counts": random.poisson(np.exp(found["row"] / 2))}
    found |= {
        "tally": random.multinomial(found["size"], random.dirichlet([2, 3, 4], rows)),
        "pair": found["row"][:, :2],
    }
    return found


def vague(*variables, per=None):
    return [draw(own, normal, per=per, mu=0, sigma=3) for own in variables]


def spreads(*variables, per=None):
    return [draw(own, cat.inverse_gamma, per=per, alpha=3, beta=2) for own in variables]


def rates(*variables, per=None):
    return [draw(own, gamma, per=per, alpha=2, beta=1) for own in variables]


def dot(left, right):
    return sp.Trace(left.T * right)


def expit(value):
    return 1 / (1 + sp.exp(-value))


def labels():
    return [draw(p, cat.dirichlet, alpha=2), draw(k, cat.categorical, per=n, p=p)]


def regimes():
    chain = draw(k, cat.categorical, per=n, p=pick(move, previous(k)), first={"p": p})
    return [draw(p, cat.dirichlet, alpha=2), draw(move, cat.dirichlet, per=K, alpha=2), chain]


def drift(variable, mean, noise):
    return draw(variable, variance, per=n, mu=mean, sigma2=noise, first={"mu": 0, "sigma2": 4})


def seen(variable, mean, noise=s):
    return draw(variable, variance, per=n, mu=mean, sigma2=noise)


def effects(variable, plate, noise, mean=0):
    return draw(variable, variance, per=plate, mu=mean, sigma2=noise)


def chance(variable, value):
    return draw(variable, cat.bernoulli, per=n, p=value)


def events(rate, variable=count):
    return draw(variable, cat.poisson, per=n, lambda_=rate)


def fraction(variable, per=None):
    return draw(variable, cat.beta, per=per, alpha=2, beta=2)


student = sg.Family(
    log_density=sp.loggamma((v + 1) / 2) - sp.loggamma(v / 2) - sp.log(v * sp.pi * s) / 2
    - (v + 1) / 2 * sp.log(1 + (y - mu) ** 2 / (v * s)),
    data={y: sg.Real}, params={mu: sg.Real, s: sg.Positive}, known={v: sg.Positive},
)  # fmt: skip
by_precision = sg.Family(
    sp.sqrt(tau / (2 * sp.pi)) * sp.exp(-tau * (y - mu) ** 2 / 2),
    data={y: sg.Real},
    params={mu: sg.Real, tau: sg.Positive},
)
awkward = sp.symbols("lambda random first np weights r")

# fmt: off
DRAWS = {
    "hierarchical normal": [*vague(mu), *spreads(u, s), effects(a, G, u, mu), seen(y, pick(a, g))],
    "half-Cauchy-like scales": [*vague(mu), draw(tau, cat.half_normal, sigma=2), draw(s, cat.uniform, a=0, b=10),
                                draw(a, normal, per=G, mu=mu, sigma=tau),
                                draw(y, normal, per=n, mu=pick(a, g), sigma=s)],
    "non-centred": [*vague(mu), *rates(tau), *spreads(s), effects(a, G, 1), seen(y, mu + tau * pick(a, g))],
    "gamma-Poisson": [*rates(a, b), draw(theta, gamma, per=n, alpha=a, beta=b), events(theta * size)],
    "gamma-Poisson groups": [*rates(a, b), draw(theta, gamma, per=G, alpha=a, beta=b), events(pick(theta, g))],
    "beta-binomial": [*rates(a, b), draw(theta, cat.beta, per=n, alpha=a, beta=b),
                      draw(wins, cat.binomial, per=n, p=theta, m=size)],
    "beta-binomial by mean": [fraction(mu), *rates(c), draw(theta, cat.beta, per=G, alpha=mu * c, beta=(1 - mu) * c),
                              draw(wins, cat.binomial, per=n, p=pick(theta, g), m=size)],
    "linear": [*vague(w, a), *spreads(s), seen(y, a + dot(w, x))],
    "catalogue regression": [*vague(w), *rates(s), draw(y, cat.linear_regression, per=n, w=w, x=x, sigma=s)],
    "ridge": [*rates(u, tau), effects(w, None, 1 / u), seen(y, dot(w, x), 1 / tau)],
    "conjugate regression": [*spreads(s), effects(w, None, 10 * s), seen(y, dot(w, x))],
    "lasso": [*spreads(s), *rates(b), draw(scales, cat.exponential, lambda_=b), effects(w, None, scales),
              seen(y, dot(w, x))],
    "Laplace prior": [*spreads(s), *rates(b), draw(w, cat.laplace, mu=0, b=b), seen(y, dot(w, x))],
    "horseshoe": [*spreads(s, u), draw(m, cat.inverse_gamma, alpha=0.5, beta=1),
                  draw(scales, cat.inverse_gamma, alpha=0.5, beta=m.applyfunc(lambda e: 1 / e)),
                  effects(w, None, u * scales), seen(y, dot(w, x))],
    "ARD": [*rates(scales), *spreads(s), draw(w, by_precision, mu=0, tau=scales), seen(y, dot(w, x))],
    "spike and slab": [fraction(rho), *spreads(s), draw(m, cat.bernoulli, p=rho), *vague(w),
                       seen(y, dot(sp.HadamardProduct(m, w), x))],
    "robust": [*vague(a, b), *spreads(s), draw(u, gamma, per=n, alpha=2, beta=2), seen(y, a + b * t, s / u)],
    "own Student": [*vague(a, b), *spreads(s), draw(y, student, per=n, mu=a + b * t, s=s, v=4)],
    "median regression": [*vague(a, b), *spreads(s), draw(y, cat.laplace, per=n, mu=a + b * t, b=s)],
    "errors in variables": [*vague(a, b), *spreads(s), effects(u, n, 1), seen(walk, u, 0.5), seen(y, a + b * u)],
    "heteroscedastic": [*vague(a, b, c), draw(y, normal, per=n, mu=a, sigma=sp.exp(b + c * t))],
    "normal-gamma groups": [*rates(b), draw(tau, gamma, per=G, alpha=2, beta=b), effects(mu, G, 4 / tau),
                            seen(y, pick(mu, g), 1 / pick(tau, g))],
    "crossed": [*vague(mu), *spreads(u, v, s), effects(a, G, u), effects(b, H, v),
                seen(y, mu + pick(a, g) + pick(b, h))],
    "nested": [*spreads(u, v, s), effects(a, H, u), draw(k, cat.categorical, per=G, p=mix),
               draw(mix, cat.dirichlet, alpha=1),
               effects(b, G, v), seen(y, pick(a, h) + pick(b, g) + pick(c, pick(k, g))), *vague(c, per=d),
               seen(row, 0)],
    "vector effects": [*vague(m), *spreads(s), draw(L, cat.inverse_wishart, nu=6, Psi=1),
                       draw(w, cat.multivariate_normal, per=G, mu=m, Sigma=L), seen(y, dot(pick(w, g), x))],
    "multivariate regression": [*vague(B), draw(L, cat.wishart, nu=5, W=1),
                                draw(row, precise, per=n, mu=B * x, Lambda=L)],
    "mean and covariance": [*vague(pair), draw(S, cat.inverse_wishart, nu=4, Psi=[[2, 1], [1, 2]]),
                            draw(state, cat.multivariate_normal, per=n, mu=pair, Sigma=S), seen(y, state[0, 0], 1),
                            seen(walk, state[1, 0], 1)],
    "Bayesian PCA": [*vague(W, m), *spreads(s), effects(z, n, 1), seen(row, W * z + m)],
    "PCA with ARD": [*rates(ard), *spreads(s), draw(W, by_precision, mu=0, tau=sp.OneMatrix(d, 1) * ard.T),
                     effects(z, n, 1), seen(row, W * z)],
    "matrix completion": [*spreads(s), effects(z, G, 1), effects(ard, H, 1), seen(y, dot(pick(z, g), pick(ard, h)))],
    "latent class": [*labels(), fraction(m, K), chance(ticks, pick(m, k))],
    "mixture of regressions": [*labels(), *vague(w, per=K), *spreads(s, per=K),
                               seen(y, dot(pick(w, k), x), pick(s, k))],
    "Poisson mixture": [*labels(), *rates(theta, per=K), events(pick(theta, k) * size)],
    "multinomial mixture": [*labels(), draw(mix, cat.dirichlet, per=K, alpha=1),
                            draw(tally, cat.multinomial, per=n, p=pick(mix, k), m=size)],
    "Dirichlet-multinomial": [*rates(a), draw(mix, cat.dirichlet, per=n, alpha=a),
                              draw(tally, cat.multinomial, per=n, p=mix, m=size)],
    "clustered groups": [draw(p, cat.dirichlet, alpha=2), draw(k, cat.categorical, per=G, p=p), *vague(mu, per=K),
                         *spreads(s), seen(y, pick(mu, pick(k, g)))],
    "zero-inflated": [fraction(rho), *rates(theta), chance(u, rho), events(u * theta)],
    "outliers": [fraction(rho), *vague(mu), *spreads(s), chance(u, rho), seen(y, mu, s * (1 + 9 * u))],
    "two means": [fraction(rho), *vague(a, b), *spreads(s), chance(u, rho), seen(y, a + b * u)],
    "occupancy": [fraction(rho), fraction(theta), chance(u, rho), draw(wins, cat.binomial, per=n, p=u * theta, m=size)],
    "diagnostic test": [fraction(rho), fraction(a), fraction(b), chance(u, rho),
                        chance(flag, u * a + (1 - u) * (1 - b))],
    "N-mixture": [*rates(theta), fraction(rho), draw(u, cat.poisson, per=G, lambda_=10 * theta),
                  draw(wins, cat.binomial, per=n, p=rho, m=pick(u, g))],
    "background": [*rates(a, b), events(a + b * size)],
    "negative binomial": [*rates(a), fraction(rho), draw(count, cat.negative_binomial, per=n, r=a, p=rho)],
    "Poisson-lognormal": [*vague(a, b), *spreads(s), effects(u, n, s), events(sp.exp(a + b * t + u))],
    "logistic groups": [*vague(w), *spreads(u), effects(a, G, u), chance(flag, expit(dot(w, x) + pick(a, g)))],
    "Bradley-Terry": [*spreads(u), effects(a, G, u), chance(flag, expit(pick(a, g) - pick(a, rival)))],
    "score differences": [*spreads(u, s), effects(a, G, u), seen(y, pick(a, g) - pick(a, rival))],
    "Rasch": [*vague(m), effects(theta, n, 1), chance(ticks, (theta * sp.OneMatrix(d, 1) - m).applyfunc(expit))],
    "Rasch, long": [*vague(b, per=H), effects(a, G, 1), chance(flag, expit(pick(a, g) - pick(b, h)))],
    "frailty": [*rates(a, theta), draw(u, gamma, per=G, alpha=a, beta=a),
                draw(wait, cat.exponential, per=n, lambda_=theta * pick(u, g))],
    "Weibull": [*rates(a), *vague(b), draw(wait, cat.weibull, per=n, k=a, lambda_=sp.exp(b * t))],
    "uniform end": [draw(theta, cat.pareto, x_m=0.5, alpha=2), draw(wait, cat.uniform, per=n, a=0, b=theta)],
    "Pareto tail": [*rates(a), draw(b, cat.uniform, a=0, b=1), draw(wait, cat.pareto, per=n, x_m=b, alpha=a)],
    "change point": [*vague(a, b), *spreads(s), draw(c, cat.uniform, a=-2, b=2),
                     seen(y, sp.Piecewise((a, t < c), (b, True)))],
    "beta regression": [*vague(a), *rates(c),
                        draw(share, cat.beta, per=n, alpha=c * expit(a * t), beta=c * (1 - expit(a * t)))],
    "angles": [*rates(c), draw(mu, cat.von_mises, mu=0, kappa=1), draw(share, cat.von_mises, per=n, mu=mu, kappa=c)],
    "AR(1) with noise": [draw(rho, cat.uniform, a=-1, b=1), *spreads(u, s), drift(theta, rho * previous(theta), u),
                         seen(walk, theta)],
    "stationary AR(1)": [draw(rho, cat.uniform, a=-1, b=1), *spreads(u, s), *vague(mu), seen(walk, mu + theta),
                         draw(theta, variance, per=n, mu=rho * previous(theta), sigma2=u, first={"mu": 0,
                              "sigma2": u / (1 - rho**2)})],
    "autoregression": [*vague(a, b), *spreads(s), drift(walk, a + b * previous(walk), s)],
    "local linear trend": [*spreads(u, v, s), seen(walk, state[0, 0]),
                           draw(state, cat.multivariate_normal, per=n, mu=sp.Matrix([[1, 1], [0, 1]]) * previous(state),
                                Sigma=sp.diag(u, v), first={"mu": 0, "Sigma": 10})],
    "level and slope": [*spreads(u, v, s), drift(b, previous(b), v), drift(a, previous(a) + previous(b), u),
                        seen(walk, a)],
    "drifting coefficients": [*spreads(u, s), drift(w, previous(w), u), seen(y, dot(w, x))],
    "stochastic volatility": [*spreads(u), drift(theta, 0.9 * previous(theta), u), seen(y, 0, sp.exp(theta))],
    "Poisson series": [*spreads(u), drift(theta, previous(theta), u), events(sp.exp(theta))],
    "switching autoregression": [*regimes(), *vague(a, per=K), *spreads(s),
                                 drift(walk, pick(a, k) * previous(walk), s)],
    "switching state": [*regimes(), *spreads(u, per=K), *spreads(s), drift(theta, previous(theta), pick(u, k)),
                        seen(walk, theta)],
    "binary chain": [fraction(a), fraction(b), *rates(theta), events(1 + theta * u),
                     draw(u, cat.bernoulli, per=n, p=a * previous(u) + b * (1 - previous(u)), first={"p": 0.5})],
    "awkward names": [*vague(*awkward[1:4]), *spreads(awkward[0]), effects(awkward[5], G, 1),
                      seen(y, awkward[1] + awkward[2] * t + awkward[3] * t**2 + pick(awkward[5], g), awkward[0])],
    "arrays of numbers": [draw(pair, cat.multivariate_normal, mu=[0, 1], Sigma=[[2, 1], [1, 2]]), *spreads(s),
                          draw(k, cat.categorical, per=n, p=[0.3, 0.7]), seen(y, pair[0, 0] + pair[1, 0] * k)],
    "very vague": [draw(mu, normal, mu=0, sigma=10**4), draw(tau, gamma, alpha=0.001, beta=0.001),
                   seen(y, mu, 1 / tau)],
}
# fmt: on


def declared(name, estimated=False):
    """With `estimated`, each variable at the top that is on no plate of the data is a parameter instead."""
    draws, columns = DRAWS[name], table()
    tops = [own for own in draws if estimated and not own.references and own.per in (None, K, d)]
    draws = [own for own in draws if own not in tops]
    used = {part.name for own in draws for whole in own.references for part, _ in whole.parts()}
    spaces = (next(iter(own.family.data.values())) for own in tops)
    return sg.Model(
        *draws,
        data=[own.variable for own in draws if own.name in columns and own.per == n],
        given={key: space for key, space in GIVEN.items() if key.name in used},
        params={
            own.variable: sg.Real if space.free_symbols else space for own, space in zip(tops, spaces, strict=True)
        },
    )


def arguments(model):
    """The data, and the keywords that a fit needs."""
    columns, sizes = table(), {str(size) for size in model.joint.sizes}
    named = {key.name: columns[key.name] for key in model.given} | {k: v for k, v in SIZES.items() if k in sizes}
    return {name: columns[name] for name in model.data}, named
