"""Readers turn a file or a data frame into a `Table` of raw cells, or into arrays.

They know nothing of column types. An exported `.py` carries this code, so only the modules that
need Polars, Pillow or chardet import them, and those modules are themselves imported late.
"""
