# Strided convolutions in place of pooling, as in a DCGAN's critic.
data: {train: {random: {rows: 512, shape: [64, 64, 3], classes: 10}}}
blocks:
  halve:
    args: [filters]
    layers:
      - conv2d: {filters: $filters, kernel: 4, stride: 2, padding: 1, bias: false}
      - batch_norm
      - leaky_relu
model:
  - halve: 32
  - halve: 64
  - halve: 128
  - flatten
  - head
train: {batch_size: 32, optimizer: adam}
