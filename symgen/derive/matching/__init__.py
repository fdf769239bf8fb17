"""The parts of the method of moments."""
