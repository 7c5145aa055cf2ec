# Learning from one row at a time: every product is a matrix by a vector.
data: {train: {random: {rows: 4096, shape: [100], classes: 5}}}
model:
  - dense: {units: 250, activation: tanh}
  - dense: {units: 100, activation: tanh}
  - head
train: {batch_size: 1, optimizer: adam}
