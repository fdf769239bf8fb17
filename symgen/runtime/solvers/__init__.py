"""The numerical solvers for what has no closed form."""
