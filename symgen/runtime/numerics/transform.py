"""The one smooth map from the line onto a range, which searches, quadratures and samplers all work through."""

from typing import Any

import numpy as np
from scipy import special

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(8)


class Transform:
    """It rises, entry by entry: a logit between two ends, a logarithm beside one, and else the identity."""

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high, self._has_low, self._has_high = low, high, np.isfinite(low), np.isfinite(high)
        kinds = (2 * self._has_low + self._has_high).ravel()
        self._kind = int(kinds[0]) if len(kinds) and (len(kinds) == 1 or (kinds == kinds[0]).all()) else None
        self.is_identity = self._kind == 0

    def _by_ends(self, *forms: Any) -> Any:
        """Of the forms for no end, a high one, a low one and both, only those that some entry needs are computed."""
        if self._kind is not None:
            return forms[self._kind]()
        neither, high, low, both = (form() for form in forms)
        return np.where(self._has_low, np.where(self._has_high, both, low), np.where(self._has_high, high, neither))

    def value(self, t: Any) -> Any:
        def between() -> Any:
            """From the nearer end, which keeps the distance's digits."""
            near = (self.high - self.low) * special.expit(-abs(t))
            return np.where(t < 0, self.low + near, self.high - near)

        return self._by_ends(lambda: t, lambda: self.high - np.exp(-t), lambda: self.low + np.exp(t), between)

    def coordinate(self, value: Any) -> Any:
        return self._by_ends(
            lambda: value,
            lambda: -np.log(self.high - value),
            lambda: np.log(value - self.low),
            lambda: np.log(value - self.low) - np.log(self.high - value),
        )

    def log_jacobian(self, t: Any) -> Any:
        return self._by_ends(
            lambda: 0.0,
            lambda: -t,
            lambda: t,
            lambda: np.log(self.high - self.low) - abs(t) - 2 * np.log1p(np.exp(-abs(t))),
        )

    def derivatives(self, value: Any) -> tuple[Any, Any]:
        """Where the map reaches this value: its first derivative, and its second over its first."""
        if self.is_identity:
            return np.ones(np.shape(value)), np.zeros(np.shape(value))
        if self._kind == 2:
            return value - self.low, np.ones(np.shape(value))
        above, below = 1 / (value - self.low), 1 / (self.high - value)
        jacobian = np.where(self._has_low | self._has_high, 1 / (above + below), 1.0)
        return jacobian, jacobian * (above - below)
