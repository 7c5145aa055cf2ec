# ResNet-18 (He and others, 2016) from timm's ImageNet weights, fine-tuned on satellite images.
# It needs `pip install ".[hub]"`, and downloads 47 MB once. See docs/fine-tuning.md.
data:
  train: ../data/eurosat/train
  test: ../data/eurosat/test
  shape: [128, 128]  # enlarged from 64, towards the 224 that the weights were trained on
  scale: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}  # ImageNet's
  augment: [flip, rotate]  # a view from above has no "up"
blocks:
  conv:  # padded by a number, as in PyTorch: with a stride, `same` pads one side more
    args: {filters: 64, stride: 1, size: 3}
    layers:
      - conv2d: {filters: $filters, kernel: $size, stride: $stride, padding: $size // 2, bias: false}
      - batch_norm
  unit:
    args: {filters: 64, stride: 1}
    layers:
      - residual:
          body: [conv: {filters: $filters, stride: $stride}, relu, conv: $filters]
          projection: [conv: {filters: $filters, stride: $stride, size: 1}]  # if shapes differ
      - relu
  stage:
    args: {filters: 64, stride: 2}
    layers: [unit: {filters: $filters, stride: $stride}, unit: $filters]
model: [conv: {size: 7, stride: 2}, relu, max_pool2d: {size: 3, stride: 2, padding: 1},
        stage: {stride: 1}, stage: 128, stage: 256, stage: 512, global_average_pool, head]
train:
  init_from:
    path: hf://timm/resnet18.a1_in1k/model.safetensors
    layout: pytorch
    names:  # ours: theirs. So stage_2.unit_1.conv_1.conv2d_1 is layer2.0.conv1
      stage_$n: layer$n
      unit_$n: $n-1
      conv_$n.conv2d_1: conv$n
      conv_$n.batch_norm_1: bn$n
      conv_3.conv2d_1: downsample.0
      conv_3.batch_norm_1: downsample.1
      head_1: fc  # which is newly initialised here, as ImageNet has 1,000 classes
  epochs: 14
  optimizer: {adamw: {lr: {default: 2e-3, head_1: 1e-2}, weight_decay: 0.05}}
  schedule: one_cycle
  label_smoothing: 0.1
