# LeNet-5 for colour images: few channels, and no padding.
data: {train: {random: {rows: 1024, shape: [32, 32, 3], classes: 10}}}
model:
  - conv2d: {filters: 6, kernel: 5, activation: tanh}
  - avg_pool2d: 2
  - conv2d: {filters: 16, kernel: 5, activation: tanh}
  - avg_pool2d: 2
  - flatten
  - dense: {units: 120, activation: tanh}
  - dense: {units: 84, activation: tanh}
  - head
train: {batch_size: 32, optimizer: adam}
