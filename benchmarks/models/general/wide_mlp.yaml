# A wide perceptron, whose weights and optimizer state outgrow the caches.
data: {train: {random: {rows: 4096, shape: [1024], classes: 100}}}
model:
  - {dense: {units: 2048, activation: relu}, repeat: 2}
  - head
train: {batch_size: 128, optimizer: adam}
