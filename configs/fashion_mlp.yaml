# A 256-128-100 perceptron on Fashion-MNIST. A sixth of the set is shipped; for all of it,
# see data/README.md, and add --set data.root=/usr/share/datasets/fashion-mnist.
data:
  root: ../data/fashion_mnist
  train: {inputs: train-images-idx3-ubyte.gz, targets: train-labels-idx1-ubyte.gz}
  test: {inputs: t10k-images-idx3-ubyte.gz, targets: t10k-labels-idx1-ubyte.gz}
model:
  - flatten
  - dense: {units: 256, activation: relu}
  - dropout: 0.2
  - dense: {units: 128, activation: relu}
  - dense: {units: 100, activation: relu}
  - head
train:
  epochs: 20
  batch_size: 128
  optimizer: {adamw: 2e-3}
  schedule: cosine
  monitor: accuracy
