"""Import and export of graphs and weights in other tools' formats."""
