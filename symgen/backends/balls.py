"""Ball arithmetic on mpmath's numbers: a midpoint of many bits, and a power of two that bounds its error."""

import math
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import mpmath
import numpy as np
from mpmath import libmp

_local = threading.local()
_EXACT, _UNKNOWN = -math.inf, math.inf
_NOT_FINITE = (libmp.fnan, libmp.finf, libmp.fninf)


def _binary(operation: Callable[["Ball", "Ball"], Any]) -> Callable[["Ball", Any], Any]:
    @wraps(operation)
    def method(self: "Ball", other: Any) -> Any:
        if type(other) is not Ball:
            if isinstance(other, np.ndarray):
                return NotImplemented
            other = Ball.of(other, self.bits)
        return operation(self, other)

    return method


class Ball:
    """`radius` and `size` are logarithms to base two. An exact NaN is undefined; any other may want more bits."""

    __slots__ = ("mid", "radius", "bits", "size")

    def __init__(self, mid: tuple[Any, ...], radius: float, bits: int, is_rounded: bool = False) -> None:
        self.mid, self.bits = mid, bits
        self.size = mid[2] + mid[3] if mid[1] else math.inf if mid in _NOT_FINITE else -math.inf
        self.radius = max(radius, self.size - bits) + 1 if is_rounded and mid[1] else radius

    @classmethod
    def of(cls, number: Any, bits: int) -> "Ball":
        """Text is read as a decimal."""
        if isinstance(number, Ball):
            return number
        if isinstance(number, str):
            return cls(mid := libmp.from_str(number, bits), _EXACT, bits, mid != libmp.from_float(float(number)))
        return cls(libmp.from_float(float(number)), _EXACT, bits)

    def __float__(self) -> float:
        return float(libmp.to_float(self.mid))

    def __int__(self) -> int:
        return int(libmp.to_int(self.mid))

    @property
    def is_undefined(self) -> bool:
        return self.mid == libmp.fnan and self.radius == _EXACT

    @property
    def is_accurate(self) -> bool:
        """To about 13 digits, or decimal places. An infinity must be exact."""
        return self.mid != libmp.fnan and self.radius < (0 if self.size == math.inf else max(self.size, 0)) - 44

    @property
    def is_rough(self) -> bool:
        """Whether its own digits are in doubt, so that it may be zero."""
        return self.radius > self.size - 20 or self.radius == _UNKNOWN

    def _beyond(self, mid: tuple[Any, ...], other: "Ball", is_sure: bool) -> "Ball":
        """A result with an infinity or a NaN among its operands."""
        is_sure = is_sure or self.is_undefined or other.is_undefined
        return Ball(mid, _EXACT if is_sure else _UNKNOWN, self.bits)

    def __neg__(self) -> "Ball":
        return Ball(libmp.mpf_neg(self.mid), self.radius, self.bits)

    def __abs__(self) -> "Ball":
        return Ball(libmp.mpf_abs(self.mid), self.radius, self.bits)

    @_binary
    def __add__(self, other: "Ball") -> "Ball":
        mid, radius = libmp.mpf_add(self.mid, other.mid, self.bits), max(self.radius, other.radius)
        if (size := max(self.size, other.size)) == math.inf:
            return self._beyond(mid, other, radius < _UNKNOWN)
        fits = radius == _EXACT and size - min(self.mid[2], other.mid[2]) < self.bits
        return Ball(mid, radius + 1, self.bits, not fits)

    @_binary
    def __mul__(self, other: "Ball") -> "Ball":
        mid = libmp.mpf_mul(self.mid, other.mid, self.bits)
        if max(self.size, other.size, self.radius, other.radius) == math.inf:
            return self._beyond(mid, other, not (self.is_rough or other.is_rough))
        radius = max(self.radius + max(other.size, other.radius), other.radius + self.size)
        return Ball(mid, radius + 1, self.bits, radius > _EXACT or self.mid[3] + other.mid[3] > self.bits)

    @_binary
    def __truediv__(self, other: "Ball") -> "Ball":
        if other.mid == libmp.fzero:  # Its sign is not known, so only a limit can give a value.
            return self._beyond(libmp.fnan, other, other.radius == _EXACT)
        inverse = libmp.mpf_div(libmp.fone, other.mid, self.bits)
        if other.is_rough or other.size == math.inf:
            return self * other._beyond(inverse, other, not other.is_rough)
        radius = other.radius - 2 * other.size + 3
        return self * Ball(inverse, radius, self.bits, radius > _EXACT or other.mid[3] > 1)

    @_binary
    def __pow__(self, other: "Ball") -> "Ball":
        if other.radius == _EXACT and other.size < 8 and other.mid[2] >= 0:
            power = math.prod([self] * abs(count := int(float(other))), start=Ball.of(1, self.bits))
            return power if count >= 0 else 1 / power
        if self < 0 and other.radius == _EXACT and other.mid[2] >= 0:
            return (-self) ** other * (1 if other.mid[2] else -1)
        return (other * self.log()).exp()

    def log(self) -> "Ball":
        if self.mid[0] or self.is_rough or abs(self.size) == math.inf:
            mid = libmp.fnan if self.mid[0] else libmp.mpf_log(self.mid, self.bits)
            return self._beyond(mid, self, not self.is_rough)
        return Ball(libmp.mpf_log(self.mid, self.bits), self.radius - self.size + 2, self.bits, True)

    def exp(self) -> "Ball":
        if self.size > 1000:  # The result is as good as zero or infinite, and mpmath would take minutes.
            mid = self.mid if self.mid == libmp.fnan else libmp.fzero if self.mid[0] else libmp.finf
            return self._beyond(mid, self, not self.is_rough)
        result = Ball(libmp.mpf_exp(self.mid, self.bits), _EXACT, self.bits, self.mid != libmp.fzero)
        if self.radius < -4:
            result.radius = max(result.radius, self.radius + result.size + 1)
        else:
            result.radius = result.size // 2 if self.mid[0] and not self.is_rough else _UNKNOWN
        return result

    def log1p(self) -> "Ball":
        return _log1p(self) if self.size < 0 else (self + 1).log()

    def sqrt(self) -> "Ball":
        return self**0.5

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _binary(lambda self, other: self + -other)
    __rsub__ = _binary(lambda self, other: other + -self)
    __rtruediv__ = _binary(lambda self, other: other / self)
    __rpow__ = _binary(lambda self, other: other**self)
    __lt__ = _binary(lambda self, other: np.bool_(libmp.mpf_lt(self.mid, other.mid)))
    __le__ = _binary(lambda self, other: np.bool_(libmp.mpf_le(self.mid, other.mid)))
    __gt__ = _binary(lambda self, other: other < self)
    __ge__ = _binary(lambda self, other: other <= self)
    __eq__ = _binary(lambda self, other: np.bool_(libmp.mpf_eq(self.mid, other.mid)))
    __ne__ = _binary(lambda self, other: ~(self == other))


def _is_beyond_reach(ball: Ball) -> bool:
    """Too wide for a function's derivative to give the error, or so large that mpmath would not finish."""
    return (ball.is_rough and ball.radius > -20) or 1100 < ball.size < math.inf


def lifted(function: Callable[..., Any]) -> Callable[..., Ball]:
    """`function(mp, *numbers)` as a function of balls. Each argument is moved by its error in turn."""

    def of_balls(*balls: Ball) -> Ball:
        if not hasattr(_local, "context"):
            _local.context = mpmath.MPContext()  # mpmath's functions change its precision as they work.
        mp, bits = _local.context, balls[0].bits
        mp.prec = bits

        def value_at(mids: list[Any]) -> Any:
            try:
                value = mp.convert(function(mp, *map(mp.make_mpf, mids)))
            except (ValueError, ZeroDivisionError):
                return libmp.fnan
            return libmp.fnan if mp.im(value) else mp.re(value)._mpf_

        if any(ball.mid == libmp.fnan or _is_beyond_reach(ball) for ball in balls):
            return Ball(libmp.fnan, _EXACT if any(ball.is_undefined for ball in balls) else _UNKNOWN, bits)
        mids = [ball.mid for ball in balls]
        result = Ball(value_at(mids), _EXACT, bits)
        is_exact = result.size == math.inf or (mids == [libmp.fzero] and result.mid == libmp.fone)
        radius = _EXACT if is_exact else result.size - bits + 8
        for k, ball in enumerate(balls):
            if ball.radius > _EXACT:
                step = libmp.from_man_exp(1, int(max(ball.radius, ball.size - bits)) + 2)
                moved = value_at([*mids[:k], libmp.mpf_add(ball.mid, step, bits), *mids[k + 1 :]])
                change = _EXACT if moved == result.mid else Ball(libmp.mpf_sub(moved, result.mid, 8), 0, bits).size
                is_small = change == _EXACT or change < max(result.size, 0) - 20
                radius = max(radius, change) if is_small else _UNKNOWN
        return Ball(result.mid, radius, bits)

    return of_balls


_log1p = lifted(lambda mp, z: mp.log1p(z))
