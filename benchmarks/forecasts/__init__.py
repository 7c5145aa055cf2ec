"""Forecasts by `netcli init` and `train`, beside statsforecast."""
