"""Compares the scores of unedited `netcli init` configs with scikit-learn's on the same rows."""
