# ResNet-20 (He et al., 2016) for CIFAR-sized images: small convolutions, each with a batch norm.
data: {train: {random: {rows: 1024, shape: [32, 32, 3], classes: 10}}}
blocks:
  conv_norm:
    args: {filters: 16, kernel: 3, stride: 1}
    layers:
      - conv2d: {filters: $filters, kernel: $kernel, stride: $stride, padding: same, bias: false}
      - batch_norm
  basic:
    args: {filters: 16, stride: 1}
    layers:
      - residual:  # the projection is used only where the body changes the shape
          body: [conv_norm: {filters: $filters, stride: $stride}, relu, conv_norm: $filters]
          projection: [conv_norm: {filters: $filters, kernel: 1, stride: $stride}]
      - relu
model:
  - conv_norm: 16
  - relu
  - {basic: 16, repeat: 3}
  - basic: {filters: 32, stride: 2}
  - {basic: 32, repeat: 2}
  - basic: {filters: 64, stride: 2}
  - {basic: 64, repeat: 2}
  - global_average_pool
  - head
train: {batch_size: 64, optimizer: adam}
