"""From a risk to its slacks, its Lagrangian and its dual."""
