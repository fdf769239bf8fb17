"""The parts of `posterior`."""
