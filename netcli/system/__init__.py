"""The operating system: cores, memory, signals, atomic writes, folders and MPI."""
