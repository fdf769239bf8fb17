"""Symbols of symbolic size, and the witness's values of expressions in them at concrete sizes."""

import numpy as np
import sympy as sp

import symgen as sg
from symgen.algebra.indexed import free_indices
from symgen.model.model import model_of
from symgen.model.translate import Translator
from symgen.record.writer import Writer
from symgen.verify.evaluate import ROW_COUNT, Array, mp

K, d, k, g, y, s, j, r = sp.symbols("K d k g y s j r")
p, q = (sp.IndexedBase(name, shape=(K,)) for name in "pq")
T = sp.IndexedBase("T", shape=(K, K))
x, u, v = (sp.MatrixSymbol(name, d, 1) for name in "xuv")
A, B, S = (sp.MatrixSymbol(name, d, d) for name in "ABS")
W = sp.MatrixSymbol("W", d, k)
ROWS = 5
SIZES = [{"K": 1, "d": 1, "k": 2}, {"K": 2, "d": 3, "k": 1}, {"K": 4, "d": 2, "k": 3}]

# The density only has to mention every symbol: it is the declarations that the engine's nodes come from.
MODEL = model_of(
    sg.Family(
        log_density=s * y + p[g] + q[g] + T[g, g] + sp.Trace(x.T * A * B * S * W * W.T * (u + v)),
        data={y: sg.Real},
        given={g: sg.Categories(K), x: sg.Real},
        params=dict.fromkeys([p, q, T, s], sg.Positive)
        | dict.fromkeys([u, v, A, B, W], sg.Real)
        | {S: sg.PositiveDefinite},
        normalised=False,
    )
)
NODES = {variable.name: variable.symbol for variable in MODEL.variables}
translate = Translator(NODES, {"g": NODES["K"]})


def values_at(sizes, random):
    """In the witness's precision. Square matrices are kept far from singular."""
    count, length = sizes["K"], sizes["d"]
    root = random.normal(size=(length, length))
    arrays = {
        **{name: random.uniform(0.5, 2, count) for name in "pq"},
        **{name: random.normal(size=length) for name in "uv"},
        **{name: random.normal(size=(length, length)) + 4 * np.eye(length) for name in "AB"},
        "T": random.uniform(0.5, 2, (count, count)),
        "S": root @ root.T + np.eye(length),
        "W": random.normal(size=(length, sizes["k"])),
        "x": random.normal(size=(ROWS, length)),
        "y": random.normal(size=ROWS),
    }
    exact = {name: np.vectorize(mp.mpf)(array) for name, array in arrays.items()}
    return {
        **sizes,
        **exact,
        "s": mp.mpf(1.3),
        "g": random.integers(1, count + 1, ROWS).tolist(),
        "n": ROWS,
        ROW_COUNT: ROWS,
    }


def value(node, values, indices=None):
    """Of one of the engine's expressions, as an array over its free indices."""
    write = Writer(MODEL)
    indices = free_indices(node) if indices is None else indices
    return np.asarray(Array.of(write, write.mean(node), indices).value(values), object)


def assert_close(found, expected):
    found, expected = np.broadcast_arrays(np.asarray(found, object), np.asarray(expected, object))
    assert all(abs(a - b) <= 1e-18 * (1 + abs(b)) for a, b in zip(found.flat, expected.flat, strict=True))
