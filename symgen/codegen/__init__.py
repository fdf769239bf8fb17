"""From a Recipe to NumPy source."""
