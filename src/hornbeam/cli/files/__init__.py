"""Files to columns of cells, and results to files."""
