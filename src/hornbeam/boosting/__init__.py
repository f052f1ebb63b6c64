"""Boosting rounds: how gradients become an addition to the model.

Start with `reference`, the whole algorithm in plain NumPy. `rounds` has the same loop as Hornbeam runs it,
which `train` reaches through `Loop.run`, `Booster.update`, `Session.add_rounds` and `GBTree`.
"""
