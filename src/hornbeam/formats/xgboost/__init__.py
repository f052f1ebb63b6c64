"""XGBoost's layout of a model and of a configuration, in both directions."""
