# A table of pixels, read as 8 by 8 images of handwritten digits.
data:
  train: ../data/digits.csv
  target: -1
  shape: [8, 8, 1]
  scale: 16
  test: 0.2
model:
  - conv2d: {filters: 32, kernel: 3, padding: same, activation: relu, init: he_normal}
  - max_pool2d: 2
  - flatten
  - head
train:
  epochs: 20
  optimizer: {sgd: {lr: 0.05, momentum: 0.9}}
