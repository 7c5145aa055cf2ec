"""One file for each type of column: how it is fitted, encoded and described."""
