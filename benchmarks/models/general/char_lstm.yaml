# A character model of two stacked LSTMs, scored at every step.
data: {train: ../../../data/shakespeare.txt, context: 50}
model:
  - embedding: 37
  - lstm: {units: 250, layers: 2, sequence: true}
  - head
train: {batch_size: 16, optimizer: adam}
