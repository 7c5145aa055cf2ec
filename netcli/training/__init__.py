"""The loop, metrics and checkpoints."""
