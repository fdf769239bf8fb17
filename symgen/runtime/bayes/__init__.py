"""MAP fits and posteriors."""
