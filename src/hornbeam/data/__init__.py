"""From the user's containers to one canonical form, and from there to a table that kernels can read."""
