"""The loops for Numba that are the same for every family. They are text, as each is cached beside a file of its own."""

SMOOTHING = """\
def loop(transitions, factors, starts, filtered, gains, pairs):
    states, n = {states}, len(starts)
    for t in range(n):
        total = 0.0
        for k in range(states):
            prior = 1.0 if starts[t] else 0.0
            if not starts[t]:
                for j in range(states):
                    prior += filtered[t - 1, j] * transitions[j, k]
            filtered[t, k] = prior * factors[k, t]
            total += filtered[t, k]
        gains[t], scale = total, 1 / total
        for k in range(states):
            filtered[t, k] *= scale
    after, onward = numpy.ones(states), numpy.empty(states)
    for t in range(n - 1, -1, -1):
        scale = 1 / gains[t]
        for k in range(states):
            onward[k] = factors[k, t] * after[k] * scale
            factors[k, t] = filtered[t, k] * after[k]
        for j in range(states):
            total = 1.0 if starts[t] else 0.0
            if not starts[t]:
                for k in range(states):
                    total += transitions[j, k] * onward[k]
                    pairs[j, k] += filtered[t - 1, j] * onward[k]
            after[j] = total
"""
"""With the number of states filled in, the inner loops unroll."""

BEST_PATH = """\
def loop(moves, emissions, starts, origins, path):
    states, n = {states}, len(starts)
    best, reached, leader = numpy.zeros(states), numpy.zeros(states), 0
    for t in range(n):
        reached[:] = 0.0 if starts[t] else -numpy.inf
        origins[t] = leader
        for j in range(0 if starts[t] else states):
            for k in range(states):
                way = best[j] + moves[j, k]
                origins[t, k] = j if way > reached[k] else origins[t, k]
                reached[k] = max(way, reached[k])
        reached += emissions[:, t]
        leader = numpy.argmax(reached)
        if not numpy.isfinite(reached[leader]):
            return False
        for k in range(states):
            best[k] = reached[k] - reached[leader]
    for t in range(n - 1, -1, -1):
        path[t], leader = leader, origins[t, leader]
    return True
"""

SCORES = """\
def loop(rows, centre, slopes, curves, bias, low, high, whole, scores):
    outside, centred = 0, centre.copy()
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(row)):
            value = row[j]
            outside += (value < low) | (value > high) | (whole & (value != numpy.rint(value)))
            centred[j] = value - centre[j]
        for k in range(len(slopes)):
            total = quadratic(centred, slopes[k], curves[k]) if len(curves) else linear(row, slopes[k])
            scores[k, i] = bias[k] + total
    return outside


@numba.njit(fastmath={"reassoc", "contract"})
def linear(values, slopes):
    total = 0.0
    for j in range(len(values)):
        total += slopes[j] * values[j]
    return total


@numba.njit(fastmath={"reassoc", "contract"})
def quadratic(values, slopes, curves):
    total = 0.0
    for j in range(len(values)):
        total += (slopes[j] + curves[j] * values[j]) * values[j]
    return total
"""

VECTOR_STEPS = """


np, zip_rows = numpy, zip


@numba.njit(fastmath={"reassoc"})
def blas_dot(left, right):
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@numba.njit
def blas_axpy(step, values, count, multiple):
    for j in range(count):
        values[j] += multiple * step[j]
"""
"""What a generated loop of online steps calls."""
