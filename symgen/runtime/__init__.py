"""What compiled estimators run on. NumPy and SciPy only: exported modules carry a copy."""
