# N-BEATS forecasts two weeks of sales in every shop, from their past and the coming holidays.
data:
  train: ../data/shops/sales.csv.gz
  target: sales
  window: {horizon: 1..14, time: date, series: shop, known: [date, holiday, promotion]}
  test: 0.1
model:
  - nbeats: {units: 128, blocks: 3}
loss: mae
train: {steps: 2000, batch_size: 128, optimizer: {adamw: {lr: 0.002, weight_decay: 0.1}}, schedule: cosine}
ensemble: {folds: 1, refit: 1}  # once it is scored, it learns the latest rows too
