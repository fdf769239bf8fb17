"""The conditional of one variable of a model given all the others, read off the terms of the log-joint."""
