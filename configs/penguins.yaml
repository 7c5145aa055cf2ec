# A small table: tell a penguin's species from its measurements. Trains in seconds.
data:
  train: ../data/penguins.csv
  target: species
  test: 0.2
model:
  - dense: {units: 32, activation: relu}
  - head
train: {epochs: 60, batch_size: 32}
