"""Hyperparameter search over a config's ranges. Only `study.py` imports Optuna."""
