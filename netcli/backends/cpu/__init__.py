"""The Numba backend. Planning and rendering import no Numba; only running does."""
