"""A family at given parameters: its integrals, its distribution function and its draws."""
