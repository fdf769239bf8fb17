"""K probabilities that sum to one, by a Lagrange multiplier and by the divergence."""

import sympy as sp

import symgen as sg

title = "The categorical distribution"
remarks = """Two routes lead to the observed proportions. The first handles the constraint with a multiplier. The \
second needs no derivative: it shows that the likelihood falls as the model moves away from those proportions."""

x, K = sp.symbols("x K")
p = sp.IndexedBase("p", shape=(K,))
categorical = sg.Family(p[x], data={x: sg.Categories(K)}, params={p: sg.Simplex}, name="Categorical")

by_multiplier = sg.mle(categorical)
by_divergence = sg.mle(categorical, method="kl")
