# A small VGG, on seven photographs at a time.
data: {train: {random: {rows: 280, shape: [64, 64, 3], classes: 37}}}
blocks:
  stage:
    args: [filters]
    layers:
      - {conv2d: {filters: $filters, padding: same, activation: relu}, repeat: 2}
      - max_pool2d: 2
model:
  - stage: 24
  - stage: 48
  - stage: 96
  - flatten
  - dense: {units: 100, activation: relu}
  - head
train: {batch_size: 7, optimizer: adam}
