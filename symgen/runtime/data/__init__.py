"""Rows: how they are read, checked, passed over and summarised."""
