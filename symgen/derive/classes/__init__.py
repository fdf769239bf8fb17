"""The parts of `classifier`, `mixture` and `hmm`."""
