# A character GPT with four layers, in the size of nanoGPT's recipe for a processor.
data: {train: ../../../data/shakespeare.txt, context: 64}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: {heads: 4, causal: true}]
      - residual: [layer_norm, dense: {units: 512, activation: gelu}, dense: 128]
model:
  - embedding: 128
  - position_embedding
  - {transformer: {}, repeat: 4}
  - layer_norm
  - head
train: {batch_size: 12, optimizer: adam}
