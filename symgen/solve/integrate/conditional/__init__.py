"""One part of an observation given the rest: its range, its moments, and the risk of its mean."""
