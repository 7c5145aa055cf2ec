"""The training loop, with warm starts, resuming and cross-validation."""
