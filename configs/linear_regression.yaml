# Linear regression: a penguin's mass in grams, from its other measurements.
data:
  train: ../data/penguins.csv
  target: body_mass_g
  test: 0.2
model: [head]  # for a number, one weighted sum
train:
  epochs: 100
  optimizer: {sgd: 0.05}
  schedule: cosine
