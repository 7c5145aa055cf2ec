# Half of GPT-2's layers, at its width: the size of model that people fine-tune.
data: {train: ../../../data/shakespeare.txt, context: 512}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: {heads: 12, causal: true}]
      - residual: [layer_norm, dense: {units: 3072, activation: gelu}, dense: 768]
model:
  - embedding: 768
  - position_embedding
  - {transformer: {}, repeat: 6}
  - layer_norm
  - head
train: {batch_size: 2, optimizer: adam}
