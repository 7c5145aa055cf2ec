# A census table with no header: does a person earn over $50,000?
data:
  root: ../data/adult
  train: adult.data.gz
  target: -1  # the last column
  test:
    path: adult.test.gz
    skip: 1  # its first line is not data
    labels: {">50K.": ">50K", "<=50K.": "<=50K"}
model:
  - {dense: {units: 64, activation: relu}, repeat: 2}
  - head
train: {epochs: 20, batch_size: 256, early_stopping: 3}
