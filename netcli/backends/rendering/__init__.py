"""Code generation that the CPU and CUDA backends have in common."""
