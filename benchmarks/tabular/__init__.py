"""netcli beside CatBoost, LightGBM and a linear model, on public tables."""
