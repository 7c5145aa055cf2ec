# A variational autoencoder (Kingma and Welling, 2014) for digits. Then: netcli generate runs/vae
data: {train: ../data/digits.csv, ignore: [-1], shape: [64], scale: 16}
model:
  - {dense: {units: 128, activation: gelu}, repeat: 2, as: hidden}
  - {dense: 6, as: centre}
  - {dense: 6, from: hidden, as: log_variance}
  - expr: centre + exp(log_variance / 2) * random_normal([batch, 6])
    as: code
  - {dense: {units: 128, activation: gelu}, repeat: 2}
  - {dense: 64, as: logits}
  - sigmoid
# The first term rebuilds the image. The second keeps the codes near a standard normal; with only
# 64 pixels to explain, its full weight would blur them.
loss: >
  sum(binary_cross_entropy_with_logits(logits, x), axis=1)
  + 0.4 * sum(centre**2 + exp(log_variance) - log_variance - 1, axis=1) / 2
generate:
  code: random_normal([batch, 6])
train: {epochs: 200, batch_size: 64, optimizer: {adam: 2e-3}, schedule: cosine}
