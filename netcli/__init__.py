"""netcli: describe a network in YAML, point it at your data, and train it on compiled kernels."""

__version__ = "0.1.0"
