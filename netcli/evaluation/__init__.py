"""Scoring a model on a split, beside a baseline."""
