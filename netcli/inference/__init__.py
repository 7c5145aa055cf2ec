"""Applying a saved model: predictions for new rows, and generated text and images."""
