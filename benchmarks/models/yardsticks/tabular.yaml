# A small table model: so little arithmetic that the overhead of a step decides.
data:
  train:
    random: {rows: 8192, shape: [108], classes: 2}
model:
  - {dense: {units: 64, activation: relu}, repeat: 2}
  - dense: 2
loss: cross_entropy
train: {batch_size: 256, optimizer: adam}
