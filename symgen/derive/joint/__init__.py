"""The sheets and results of `em`, `variational` and `gibbs`."""
