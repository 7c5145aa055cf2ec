# A vision transformer on 64 patches of 8x8 pixels.
data: {train: {random: {rows: 512, shape: [64, 64, 3], classes: 10}}}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: 4]
      - residual: [layer_norm, dense: {units: 128, activation: gelu}, dense: 64]
model:
  - conv2d: {filters: 64, kernel: 8, stride: 8}
  - reshape: [64, 64]
  - position_embedding
  - {transformer: {}, repeat: 3}
  - layer_norm
  - global_average_pool
  - head
train: {batch_size: 32, optimizer: adam}
