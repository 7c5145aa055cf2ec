# A variational autoencoder (Kingma and Welling, 2014) for MNIST-sized rows.
data: {train: {random: {rows: 4000, shape: [784]}}}
model:
  - {dense: {units: 400, activation: relu}, as: hidden}
  - {dense: 20, as: centre}
  - {dense: 20, from: hidden, as: log_variance}
  - expr: centre + exp(log_variance / 2) * random_normal([batch, 20])
  - dense: {units: 400, activation: relu}
  - {dense: 784, as: rebuilt}
loss: >
  sum((rebuilt - x)**2, axis=1)
  + sum(centre**2 + exp(log_variance) - log_variance - 1, axis=1) / 2
train: {batch_size: 100, optimizer: adam}
