"""From a checkpoint to a file that other programs can use. See `docs/export.md`."""
