"""The Fisher information, its inverse, and the exact laws and moments of estimates."""
