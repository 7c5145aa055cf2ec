# A deep table model of pre-normalised residual blocks.
data: {train: {random: {rows: 8192, shape: [54], classes: 7}}}
model:
  - dense: 100
  - {residual: [layer_norm, dense: {units: 250, activation: silu}, dense: 100], repeat: 4}
  - layer_norm
  - head
train: {batch_size: 256, optimizer: adam}
