import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw, pick

title = "Latent Dirichlet allocation"
remarks = "Each document mixes a few topics, and each topic is a distribution over words. The corpus is simulated."

n, K, D, V, d, z, w, alpha, eta = sp.symbols("n K D V d z w alpha eta")
theta, beta = sp.IndexedBase("theta", shape=(K,)), sp.IndexedBase("beta", shape=(V,))
_model = sg.Model(
    draw(beta, catalog.dirichlet, per=K, alpha=eta),
    draw(theta, catalog.dirichlet, per=D, alpha=alpha),
    draw(z, catalog.categorical, per=n, p=pick(theta, d)),
    draw(w, catalog.categorical, per=n, p=pick(beta, z)),
    data=[w],
    given={d: sg.Categories(D)},
    known={alpha: sg.Positive, eta: sg.Positive},
)

_random = np.random.default_rng(0)
_vocabulary = np.array([["river", "water", "fish", "boat", "bank"], ["money", "loan", "rate", "debt", "bank"]])
_documents = np.repeat(np.arange(30), 20)
_topics = _random.binomial(1, _random.beta(0.3, 0.3, 30)[_documents])
_words = _vocabulary[_topics, _random.choice(5, len(_topics), p=[0.3, 0.2, 0.15, 0.1, 0.25])]

lda = sg.variational(_model)
lda.options.update(data=_words, d=_documents, K=2, alpha=0.3, eta=0.1, starts=1)
