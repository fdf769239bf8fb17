"""Special functions, linear algebra and bounds on rounding error."""
