# Two inputs and two targets: a penguin's species and its mass, from its measurements and island.
data:
  train: ../data/penguins.csv
  inputs:
    island: [island]  # the other columns are `x`
  target: [species, body_mass_g]
  test: 0.2
model:
  - {dense: {units: 32, activation: relu}, as: body}
  - {embedding: 4, from: island, as: place}
  - {concat: {}, from: [body, place]}
  - {dense: {units: 32, activation: relu}, as: both}
  - head: species
  - {head: {target: body_mass_g, weight: 0.5}, from: both}
train: {epochs: 100, schedule: cosine}
