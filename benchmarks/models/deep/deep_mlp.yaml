# A perceptron of 17 million weights, whose gradients take longer to send than to compute.
data: {train: {random: {rows: 4096, shape: [1024], classes: 10}}}
model:
  - {dense: {units: 1024, activation: relu}, repeat: 16}
  - head
train: {batch_size: 256, optimizer: adam}
