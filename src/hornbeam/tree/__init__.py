"""Growing one tree.

Read `grower` first, for the loop. Its `split_best_leaves` takes each node's best split and decides which to make.
`splits` scores a feature's candidates by the formulas in `gain`, and `state` holds what they all share. The work on
rows is behind the interface in `engine`, which `hist` implements.
"""
