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
def loop(moves, best, starts, path):
    states, n = {states}, len(starts)
    before, reached = numpy.zeros(states), numpy.zeros(states)
    for t in range(n):
        for k in range(states):
            reached[k] = 0.0 if starts[t] else before[0] + moves[0, k]
        for j in range(1, 1 if starts[t] else states):
            own = before[j]
            for k in range(states):
                way = own + moves[j, k]
                reached[k] = way if way > reached[k] else reached[k]
        top = -numpy.inf
        for k in range(states):
            reached[k] += best[k, t]
            top = reached[k] if reached[k] > top or reached[k] != reached[k] else top
        if not numpy.isfinite(top):
            return False
        for k in range(states):
            best[k, t] = before[k] = reached[k] - top
    for t in range(n - 1, -1, -1):
        is_last, top = t == n - 1 or starts[t + 1], -numpy.inf
        for j in range(states):
            way = best[j, t] if is_last else best[j, t] + moves[j, path[t + 1]]
            if way > top:
                top, path[t] = way, j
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
