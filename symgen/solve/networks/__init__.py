"""What models with neural networks need: reparameterised draws, and the best critic."""
