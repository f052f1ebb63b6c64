"""From the user's containers to one canonical form, and from there to binned pages."""
