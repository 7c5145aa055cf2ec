"""The NumPy interpreter: slow, plain, and the oracle for the other backends."""
