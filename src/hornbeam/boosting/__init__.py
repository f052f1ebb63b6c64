"""Boosting rounds: how gradients become an addition to the model.

Start with `reference`, the whole algorithm in plain NumPy. `gbtree` has the same round as Hornbeam runs it,
which `train` reaches through `Loop.run`, `Booster.update` and `Session.add_round`.
"""
