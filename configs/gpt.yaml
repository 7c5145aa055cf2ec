# A GPT over the characters of Shakespeare, trained by nanoGPT's recipe for a CPU. Then try
#   netcli generate runs/gpt --prompt "ROMEO:" --temperature 0.8
data: {train: ../data/shakespeare.txt, context: 64}  # the last tenth is for validation
blocks:
  transformer:
    args: {width: 128}
    layers:
      - residual:
          - layer_norm: {bias: false}
          - attention: {heads: 4, causal: true, bias: false}
      - residual:
          - layer_norm: {bias: false}
          - dense: {units: 4 * $width, activation: gelu, bias: false}
          - dense: {units: $width, bias: false}
model:
  - {embedding: 128, as: tokens}
  - position_embedding
  - {transformer: 128, repeat: 4}
  - layer_norm: {bias: false}
  - head: {tie: tokens, bias: false}
train:
  steps: 2000
  batch_size: 12
  optimizer: {adamw: {lr: 1e-3, beta2: 0.99, weight_decay: 0.1}}
  warmup: 100
  schedule: {cosine: {min_lr: 1e-4}}
  clip_norm: 1
