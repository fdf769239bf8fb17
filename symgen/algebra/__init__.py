"""Signs, logarithms, averages, calculus and roots. Knows no statistics."""
