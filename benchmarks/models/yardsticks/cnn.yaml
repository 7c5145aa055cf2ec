# The classic MNIST network: two convolutions with pooling, then one wide dense layer.
data:
  train:
    random: {rows: 2048, shape: [28, 28, 1], classes: 10}
model:
  - conv2d: {filters: 32, kernel: 5, padding: same, activation: relu}
  - max_pool2d: 2
  - conv2d: {filters: 64, kernel: 5, padding: same, activation: relu}
  - max_pool2d: 2
  - flatten
  - dense: {units: 1024, activation: relu}
  - dropout: 0.5
  - head
train: {batch_size: 128, optimizer: adam}
