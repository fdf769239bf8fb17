"""The ways of finding a parameter's best value, a file each. `loop.py` tries them in turn."""
