# A character GPT with a context of 256, where attention is much of the work.
data: {train: ../../../data/shakespeare.txt, context: 256}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: {heads: 4, causal: true}]
      - residual: [layer_norm, dense: {units: 384, activation: gelu}, dense: 96]
model:
  - embedding: 96
  - position_embedding
  - {transformer: {}, repeat: 2}
  - layer_norm
  - head
train: {batch_size: 7, optimizer: adam}
