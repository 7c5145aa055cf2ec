"""`init_from`: initial weights from another run or from a safetensors file."""
