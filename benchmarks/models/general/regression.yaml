# A regression on large batches, with batch norm and dropout.
data: {train: {random: {rows: 16000, shape: [37]}}}
blocks:
  hidden:
    args: [units]
    layers: [dense: $units, batch_norm, relu, dropout: 0.1]
model:
  - hidden: 250
  - hidden: 100
  - head
train: {batch_size: 1000, optimizer: adam}
