"""The kinds of input that a model can read, one to a file."""
