"""Arithmetic that gives the same bits on every platform and in any order of work."""
