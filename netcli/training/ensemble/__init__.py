"""Training an ensemble: its members over folds, their weights, and a refit on every row."""
