"""The boosters: how a round turns gradients into an addition to the model."""
