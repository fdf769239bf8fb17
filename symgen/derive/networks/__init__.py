"""The sheets, checks and questions of models with neural networks."""
