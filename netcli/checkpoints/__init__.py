"""The npz checkpoint with its migrations, and the run folder that holds it."""
