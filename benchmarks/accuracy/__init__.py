"""The scores of `netcli init`'s configs, untouched, beside scikit-learn's on the same rows."""
