# Four convolutions with batch norm on Fashion-MNIST. A sixth of the set is shipped; for all of it,
# see data/README.md, and add --set data.root=/usr/share/datasets/fashion-mnist.
data:
  root: ../data/fashion_mnist
  train: {inputs: train-images-idx3-ubyte.gz, targets: train-labels-idx1-ubyte.gz}
  validation: 0.05
  test: {inputs: t10k-images-idx3-ubyte.gz, targets: t10k-labels-idx1-ubyte.gz}
blocks:
  conv:
    args: [filters]
    layers: [conv2d: {filters: $filters, padding: same, bias: false}, batch_norm, relu]
  stage:
    args: [filters]
    layers: [{conv: $filters, repeat: 2}, max_pool2d, dropout: 0.2]
model:
  - stage: 32
  - stage: 64
  - flatten
  - dense: {units: 256, activation: relu}
  - dropout: 0.4
  - head
train:
  epochs: 20
  batch_size: 128
  optimizer: {adamw: {lr: 3e-3, weight_decay: 0.05}}
  schedule: one_cycle
  label_smoothing: 0.1
  monitor: accuracy
