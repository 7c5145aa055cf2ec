"""NVIDIA GPUs: generated `numba.cuda` kernels and cuBLAS, replayed as one CUDA graph a step."""
