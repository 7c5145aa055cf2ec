"""Graphs and weights, to and from the formats of other tools."""
