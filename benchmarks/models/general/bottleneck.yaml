# ResNet-50's kind of block: a 3x3 convolution between two 1x1 convolutions.
data: {train: {random: {rows: 512, shape: [32, 32, 3], classes: 100}}}
blocks:
  conv_norm:
    args: {filters: 32, kernel: 1}
    layers:
      - conv2d: {filters: $filters, kernel: $kernel, padding: same, bias: false}
      - batch_norm
  bottleneck:
    layers:
      - residual: [conv_norm: 32, relu, conv_norm: {filters: 32, kernel: 3}, relu, conv_norm: 128]
      - relu
model:
  - conv2d: {filters: 128, stride: 2, padding: 1, activation: relu}
  - {bottleneck: {}, repeat: 3}
  - global_average_pool
  - head
train: {batch_size: 32, optimizer: adam}
