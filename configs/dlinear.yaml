# DLinear forecasts two weeks of sales in every shop, as a linear function of their past.
data:
  train: ../data/shops/sales.csv.gz
  target: sales
  window: {horizon: 1..14, time: date, series: shop, known: [date, holiday, promotion]}
  test: 0.1
model:
  - dlinear: {kernel: 7}
loss: mae
train: {steps: 2000, batch_size: 128, optimizer: {adam: {lr: 0.005}}, schedule: cosine}
ensemble: {folds: 1, refit: 1}  # once it is scored, it learns the latest rows too
