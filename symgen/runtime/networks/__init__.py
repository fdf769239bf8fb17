"""Training of networks. JAX and Optax are imported only when a fit starts."""
