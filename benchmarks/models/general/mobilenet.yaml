# The start of a MobileNet (Howard et al., 2017): depthwise, then 1x1 convolutions.
data: {train: {random: {rows: 512, shape: [64, 64, 3], classes: 10}}}
blocks:
  separable:
    args: {channels: 16, filters: 32, stride: 1}
    layers:
      - conv2d: {filters: $channels, groups: $channels, stride: $stride, padding: 1, bias: false}
      - batch_norm
      - relu
      - conv2d: {filters: $filters, kernel: 1, bias: false}
      - batch_norm
      - relu
model:
  - conv2d: {filters: 16, stride: 2, padding: 1, bias: false}
  - batch_norm
  - relu
  - separable: {channels: 16, filters: 32}
  - separable: {channels: 32, filters: 64, stride: 2}
  - separable: {channels: 64, filters: 64}
  - separable: {channels: 64, filters: 128, stride: 2}
  - global_average_pool
  - head
train: {batch_size: 32, optimizer: adam}
