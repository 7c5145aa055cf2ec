# One LSTM over a short series: many small products, each waiting for the last.
data: {train: {random: {rows: 2048, shape: [48, 8], classes: 2}}}
model:
  - lstm: 128
  - dense: 2
loss: cross_entropy
train: {batch_size: 64, optimizer: adam}
