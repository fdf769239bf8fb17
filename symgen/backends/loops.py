"""The loops for Numba that are the same for every family. They are text, as each is cached beside a file of its own."""

MESSAGES = """\
def loop(moves, factors, breaks, found):
    states, n = factors.shape
    message, reached = found[:, 0].copy(), found[:, 0].copy()
    for t in range(n - 1):
        for j in range(states):
            reached[j] = message[j] * factors[j, t]
        top = 0.0
        for k in range(states):
            total = 0.0
            for j in range(states):
                total += moves[k, j] * reached[j]
            message[k] = total
            top = max(top, total)
        scale = 1 / top
        for k in range(states):
            found[k, t + 1] = message[k] = 1.0 if breaks[t + 1] else message[k] * scale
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
