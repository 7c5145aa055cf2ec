# ResNet-18 (He et al., 2016) at the size of ImageNet's images.
data: {train: {random: {rows: 128, shape: [224, 224, 3], classes: 10}}}
blocks:
  conv_norm:
    args: {filters: 64, kernel: 3, stride: 1}
    layers:
      - conv2d:
          {filters: $filters, kernel: $kernel, stride: $stride, padding: $kernel // 2, bias: false}
      - batch_norm
  basic:
    args: {filters: 64, stride: 1}
    layers:
      - residual:
          body: [conv_norm: {filters: $filters, stride: $stride}, relu, conv_norm: $filters]
          projection: [conv_norm: {filters: $filters, kernel: 1, stride: $stride}]
      - relu
  stage:
    args: {filters: 64, stride: 2}
    layers: [basic: {filters: $filters, stride: $stride}, basic: $filters]
model:
  - conv_norm: {kernel: 7, stride: 2}
  - relu
  - max_pool2d: {size: 3, stride: 2, padding: 1}
  - stage: {stride: 1}
  - stage: 128
  - stage: 256
  - stage: 512
  - global_average_pool
  - head
train: {batch_size: 16, optimizer: adam}
