# Logistic regression with an L2 penalty: does a person earn over $50,000?
data:
  root: ../data/adult
  train: adult.data.gz
  target: -1
  test: {path: adult.test.gz, skip: 1, labels: {">50K.": ">50K", "<=50K.": "<=50K"}}
model: [head]
loss: binary_cross_entropy  # so the head has one logit, not two
train:
  epochs: 10
  batch_size: 256
  optimizer: {adam: 0.02}
  schedule: linear
  l2: 1e-5
  metrics: [precision, recall, roc_auc, confusion_matrix]
