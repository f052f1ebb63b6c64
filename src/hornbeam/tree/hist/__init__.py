"""The histogram engine: a node's gradients are summed by bin, and its splits are read off the sums."""
