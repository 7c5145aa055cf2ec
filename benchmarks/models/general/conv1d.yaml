# Convolutions over a nine-channel signal, as in activity recognition.
data: {train: {random: {rows: 1024, shape: [250, 9], classes: 6}}}
model:
  - conv1d: {filters: 64, kernel: 7, padding: same, activation: relu}
  - max_pool1d: 2
  - conv1d: {filters: 100, kernel: 5, padding: same, activation: relu}
  - conv1d: {filters: 100, kernel: 3, stride: 2, activation: relu}
  - global_average_pool
  - head
train: {batch_size: 32, optimizer: adam}
