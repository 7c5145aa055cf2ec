# A search for a rate, a width and an activation: netcli sweep configs/search.yaml
data:
  train: ../data/penguins.csv
  target: body_mass_g
  validation: 0.2
  test: 0.2
model:
  - dense: {units: 32, activation: relu}
  - head
train: {epochs: 40, monitor: rmse}
sweep:
  train.optimizer.adam.lr: {low: 1e-4, high: 1e-1, log: true}
  model.0.dense.units: {low: 16, high: 64, step: 16}
  model.0.dense.activation: [relu, tanh]
