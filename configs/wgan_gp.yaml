# A Wasserstein GAN with a gradient penalty (Gulrajani and others, 2017) for digits.
# Then: netcli generate runs/wgan_gp
data: {train: ../data/digits.csv, ignore: [-1], shape: [64], scale: 16}
networks:  # every use of one shares its weights
  artist:
    - {dense: {units: 128, activation: relu}, repeat: 2}
    - dense: {units: 64, activation: sigmoid}
  critic:
    - {dense: {units: 128, activation: leaky_relu}, repeat: 2}
    - dense: 1
model:
  - random_normal: [12]
  - {artist: {}, as: fake}
  - expr: fake + random_uniform([batch, 1]) * (x - fake)
    as: blend
  - expr: norm(grad(sum(critic(blend)), blend), axis=1)
    as: steepness
  - expr: fake
train:
  steps: 8000
  batch_size: 64
  optimizer: {adam: {lr: 1e-3, beta1: 0.5, beta2: 0.9}}
  schedule: linear
  phases:
    - updates: critic
      repeat: 5
      loss: mean(critic(fake) - critic(x)) + 10 * mean((steepness - 1)**2)
    - updates: artist
      loss: -mean(critic(fake))
