"""A transition matrix, with one multiplier for each row."""

import sympy as sp

import symgen as sg

title = "Markov chains"
remarks = """Each observation is one step of the chain, and its covariate is the state before it. The first state is \
taken as given. Every row of the transition matrix sums to one, so every row has a multiplier of its own."""

x, previous, K = sp.symbols("x u K")
A = sp.IndexedBase("A", shape=(K, K))

chain = sg.mle(
    sg.Family(
        A[previous, x],
        data={x: sg.Categories(K)},
        given={previous: sg.Categories(K)},
        params={A: sg.Simplex},
        name="Markov chain",
    )
)
