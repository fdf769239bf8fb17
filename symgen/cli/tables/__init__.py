"""From a file to its columns: its cells, which rows are data, and then numbers or labels."""
