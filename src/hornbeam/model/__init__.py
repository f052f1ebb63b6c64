"""A trained model as plain arrays, with its dumps, tables and feature importance."""
