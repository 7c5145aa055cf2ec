"""Rules that lower products and convolutions to the few ops that the CPU has kernels for."""

from netcli.backends.cpu.lowering.attention import blocked
from netcli.backends.cpu.lowering.convolutions import convolutions
from netcli.backends.cpu.lowering.products import products, reused
from netcli.backends.cpu.lowering.winograd import winograd

lowering = products | winograd | convolutions  # the first rule that applies is taken
fused = blocked

__all__ = ["fused", "lowering", "reused"]
