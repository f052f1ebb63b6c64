"""Growing one tree.

Read `grower` first, for the loop. `splits` finds a feature's best split by the formulas in `gain`. `decisions`
chooses each node's split and which leaves to split next, and `state` holds what they all share. The work on rows
is behind the interface in `engine`, which `hist` implements.
"""
