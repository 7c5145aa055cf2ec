"""netcli timed beside PyTorch, `torch.compile` and JAX. Run `python -m benchmarks --help`."""
