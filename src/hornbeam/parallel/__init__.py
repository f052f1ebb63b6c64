"""The two ways in which work is shared: among threads, and among the workers of a cluster."""
