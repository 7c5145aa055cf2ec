# A perceptron of 100 million weights: 1.6 GB with its gradients and Adam's state.
data: {train: {random: {rows: 4096, shape: [2048], classes: 10}}}
model:
  - {dense: {units: 2048, activation: relu}, repeat: 24}
  - head
train: {batch_size: 256, optimizer: adam}
