# A recommender over 100,000 items, where Adam's pass over the whole table is most of the work.
data: {train: {random: {rows: 16000, shape: [8], classes: 10}}}
model:
  - expr: floor(abs(x) * 1e6) % 100000  # random rows are normal, so spread them over the items
  - embedding: {units: 64, vocabulary: 100000}
  - flatten
  - dense: {units: 100, activation: relu}
  - head
train: {batch_size: 1000, optimizer: adam}
