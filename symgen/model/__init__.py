"""The frozen data: families, steps, sheets and recipes."""
