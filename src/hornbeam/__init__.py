"""Gradient boosting in Python, with XGBoost's interface and model files."""
