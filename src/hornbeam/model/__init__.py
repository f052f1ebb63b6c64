"""A trained model as plain arrays, and its files."""
