"""The elimination loop and its strategies."""
