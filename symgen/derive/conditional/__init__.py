"""The parts of `regressor`."""
