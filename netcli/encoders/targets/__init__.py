"""The kinds of target, one to a file."""
