"""The Fisher information, its inverse, and the exact distributions and moments of estimates."""
