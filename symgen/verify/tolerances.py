"""The checker's tolerances, by purpose. They are relative, unless they are of a mass."""

EXACT = 1e-20
"""Two routes in 50 digits to the same value."""
DIFFERENCED = 1e-13
"""A formula beside a difference quotient, or beside values found in floats."""
FLOAT_ROUNDING = 1e-12
"""A few operations in floats."""
COMPILED = 1e-7
"""Generated code beside the value in 50 digits."""
COMPILED_MAXIMUM = 1e-11
"""How much higher than a compiled estimate's the log-likelihood may be nearby."""
MARGIN = 1e-9
"""A condition that holds by less may fail by rounding, so the trial is passed over."""
QUADRATURE = 1e-6
"""A total mass or a mean by the checker's quadrature."""
ROUGH_QUADRATURE = 1e-4
"""The same where the integrand is itself numerical, or a tail is heavy."""
TAIL_MASS = 1e-12
"""Points with less must add nothing to an expectation that exists."""
