"""Growing one tree.

Read `grower` first, for the loop. `decisions` chooses which leaves to split, `splits` finds a feature's best
split, and `gain` has the formulas. All work on rows is behind the interface in `engine`, which `hist` implements.
"""
