# PatchTST forecasts a day of Beijing's temperature, dew point and pressure, with shared weights.
data:
  train: ../data/beijing_pm25.csv.gz
  target: [TEMP, DEWP, PRES]
  features: [TEMP, DEWP, PRES]
  window: {length: 168, horizon: 1..24}
  test: 0.1
model:
  - patchtst: {patch: 24, stride: 12, dropout: 0.1}
loss: mae
train: {steps: 2000, batch_size: 64, optimizer: {adam: {lr: 0.003}}, schedule: cosine}
ensemble: {folds: 1, refit: 1}  # once it is scored, it learns the latest rows too
