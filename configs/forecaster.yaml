# An LSTM reads two days of Beijing's air and weather, and forecasts the smog six hours on.
data:
  train: ../data/beijing_pm25.csv.gz
  target: pm2.5
  ignore: [No, year]
  window: {length: 48, horizon: 6}
  test: 0.2  # the last fifth
model:
  - lstm: 32
  - head
loss: huber  # smog comes in spikes
train: {epochs: 5, batch_size: 64, schedule: cosine, clip_norm: 1, monitor: rmse}
