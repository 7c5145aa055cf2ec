# An autoencoder for digits. What it cannot rebuild is unusual: `anomaly` scores each row by that.
data: {train: ../data/digits.csv, ignore: [-1], shape: [64], scale: 16}
model:
  - dense: {units: 64, activation: relu}
  - {dense: 12, as: code}
  - dense: {units: 64, activation: relu}
  - {dense: {units: 64, activation: sigmoid}, as: rebuilt}
  - expr: mean((rebuilt - x)**2, axis=1)
    as: anomaly
loss: mean(anomaly)
train: {epochs: 100, optimizer: {adam: 3e-3}, schedule: cosine}
