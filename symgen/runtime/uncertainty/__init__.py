"""Standard errors, intervals, tests, information and divergence, in numbers."""
