"""Default against default: the Auto estimators, CatBoost, XGBoost and LightGBM."""
