# A perceptron whose widths fill no vector register evenly.
data: {train: {random: {rows: 4096, shape: [37], classes: 7}}}
model:
  - dense: {units: 250, activation: relu}
  - dense: {units: 100, activation: relu}
  - dense: {units: 37, activation: relu}
  - head
train: {batch_size: 32, optimizer: adam}
