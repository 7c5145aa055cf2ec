# A perceptron for MNIST-sized rows: mid-sized matrix products, and the optimizer.
data:
  train:
    random: {rows: 4096, shape: [784], classes: 10}
model:
  - dense: {units: 256, activation: relu}
  - dense: {units: 128, activation: relu}
  - head
train: {batch_size: 128, optimizer: adam}
