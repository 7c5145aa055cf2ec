# A GRU that forecasts one number from a hundred steps.
data: {train: {random: {rows: 1024, shape: [100, 12]}}}
model:
  - gru: 100
  - head
train: {batch_size: 32, optimizer: adam}
