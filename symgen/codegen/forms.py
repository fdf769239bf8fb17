"""Functions that floating point evaluates accurately as a whole, with derivatives of the same kind."""

import sympy as sp

from symgen.algebra.tails import Cdf


class Softplus(sp.Function):
    """log(1 + exp(z))."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[0])


class LogAddExp(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[argindex - 1] - self.args[2 - argindex])


class LogMix(sp.Function):
    """`LogMix(p, a, q, b)` is log(p exp(a) + q exp(b)). Its derivative in p is right even where p is zero."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        p, a, q, b = self.args if argindex < 3 else self.args[2:] + self.args[:2]
        if argindex % 2:
            return sp.exp(-LogMix(p, sp.S.Zero, q, b - a))
        return Sigmoid(sp.log(p) + a - sp.log(q) - b)

    def in_logarithms(self) -> sp.Expr:
        p, a, q, b = self.args
        return LogAddExp(sp.log(p) + a, sp.log(q) + b)


class Sigmoid(Cdf):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * Sigmoid(-self.args[0])


class LogExprel(sp.Function):
    """`LogExprel(k, z)`: the k-th derivative of log((exp(z) - 1)/z)."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        return LogExprel(self.args[0] + 1, self.args[1])


class LogPhi(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return LogPhiDerivative(self.args[0])


class LogPhiDerivative(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -self * (self.args[0] + self)


class LogUpperGamma(sp.Function):
    sign = -1

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        shape, z = self.args
        if argindex == 1:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return self.sign * sp.exp((shape - 1) * sp.log(z) - z - self)


class LogLowerGamma(LogUpperGamma):
    sign = 1


class LogGammaBetween(sp.Function):
    """`LogGammaBetween(a, low, high)` is the logarithm of the integral of t^(a - 1) exp(-t) from low to high."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        if argindex == 1:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        z = self.args[argindex - 1]
        return (-1) ** (argindex + 1) * sp.exp((self.args[0] - 1) * sp.log(z) - z - self)


class LogPhiBetween(sp.Function):
    """`LogPhiBetween(low, high)` is log(Phi(high) - Phi(low))."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return (-1) ** argindex * sp.exp(-(self.args[argindex - 1] ** 2) / 2 - self) / sp.sqrt(2 * sp.pi)


class ScaledBesselI(sp.Function):
    """I(order, z) exp(-z)."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, z = self.args
        if argindex == 1:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        if order == 0:
            return ScaledBesselI(1, z) - self
        return (
            ScaledBesselI(order - 1 if order == 1 else order + 1, z) + (-1 if order == 1 else order) * self / z - self
        )


class LogScaledBesselI(sp.Function):
    """`LogScaledBesselI(k, order, z)`: the k-th derivative in z of log I(order, z) - z."""

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        return LogScaledBesselI(self.args[0] + 1, *self.args[1:])


class LogScaledI(sp.Function):
    """log I(order, z) - z, for any order above -1."""

    sign = 1

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        if argindex == 1:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return LogScaledDerivative(self.sign, *self.args)


class LogScaledK(LogScaledI):
    """log K(order, z) + z."""

    sign = -1


class LogScaledDerivative(sp.Function):
    """`LogScaledDerivative(sign, order, z)`, in z, of those two. Its own derivative comes from Bessel's equation."""

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        sign, order, z = self.args
        if argindex != 3:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return (order / z) ** 2 - (self + sign) / z - self * (self + 2 * sign)
