"""Data that arrives in batches and need never be whole in memory: its sources, and its pages on disk."""
