# A convolutional network on a sixth of Fashion-MNIST.
# For the whole set, see data/README.md, and add --set data.root=FOLDER.
data:
  root: ../data/fashion_mnist
  train: {inputs: train-images-idx3-ubyte.gz, targets: train-labels-idx1-ubyte.gz}
  test: {inputs: t10k-images-idx3-ubyte.gz, targets: t10k-labels-idx1-ubyte.gz}
model:
  - conv2d: {filters: 16, kernel: 3, padding: same, activation: relu}
  - max_pool2d: 2
  - conv2d: {filters: 32, kernel: 3, padding: same, activation: relu}
  - max_pool2d: 2
  - flatten
  - dense: {units: 128, activation: relu}
  - dropout: 0.3
  - head
train:
  epochs: 8
  batch_size: 64
  optimizer: {adam: {lr: 2e-3}}
