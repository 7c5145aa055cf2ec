# A small U-Net (Ronneberger and others, 2015) that takes the noise out of Fashion-MNIST images.
data:
  root: ../data/fashion_mnist
  train: train-images-idx3-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
blocks:
  down:
    args: [filters]
    layers:
      - {conv2d: {filters: $filters, padding: same, activation: relu}, as: skip}
      - max_pool2d
  up:  # reads two inputs: the small image, and the one to join it to
    args: [filters]
    layers:
      - {conv_transpose2d: {filters: $filters, kernel: 2, stride: 2}, from: "x[0]"}
      - {concat: {}, from: [_, "x[1]"]}
      - conv2d: {filters: $filters, padding: same, activation: relu}
model:
  - expr: x + 0.3 * random_normal(x.shape)  # left alone, this would be a loss of 0.09
  - {down: 16, as: down1}
  - {down: 32, as: down2}
  - conv2d: {filters: 64, padding: same, activation: relu}
  - {up: 32, from: [_, down2.skip]}
  - {up: 16, from: [_, down1.skip]}
  - conv2d: {filters: 1, kernel: 1}
loss: mean((_ - x)**2)
train: {epochs: 3, optimizer: {adam: 2e-3}, schedule: cosine}
