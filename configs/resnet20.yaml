# ResNet-20 (He and others, 2016), on the shipped sixth of Fashion-MNIST.
data:
  root: ../data/fashion_mnist
  train: {inputs: train-images-idx3-ubyte.gz, targets: train-labels-idx1-ubyte.gz}
  test: {inputs: t10k-images-idx3-ubyte.gz, targets: t10k-labels-idx1-ubyte.gz}
blocks:
  conv:
    args: {filters: 16, stride: 1, kernel: 3}
    layers:
      - conv2d: {filters: $filters, kernel: $kernel, stride: $stride, padding: same, bias: false}
      - batch_norm
  unit:
    args: {filters: 16, stride: 1}
    layers:
      - residual:
          body: [conv: {filters: $filters, stride: $stride}, relu, conv: $filters]
          projection: [conv: {filters: $filters, stride: $stride, kernel: 1}]  # if shapes differ
      - relu
  stage:
    args: {filters: 16, stride: 2}
    layers: [unit: {filters: $filters, stride: $stride}, {unit: $filters, repeat: 2}]
model: [conv, relu, stage: {stride: 1}, stage: 32, stage: 64, global_average_pool, head]
train: {epochs: 10, batch_size: 64, optimizer: {nesterov: 0.05}, schedule: one_cycle, l2: 2.5e-4}
