"""The sheets of EM in the words of a first course: complete data, the E-step, Q and the M-step."""
