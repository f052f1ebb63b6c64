"""Rows as bin codes, laid out for building histograms (by row) and for partitioning (by column)."""
