# acm-frozen's design with both backbones fine-tuned, on DINOv2-B. It wants a GPU.
extends: acm-frozen
method:
  backbone: vit_base_patch14_dinov2.lvd142m
  frozen: false
  zoom: 0.4
  flip: true
  votes: {rgb: 1, depth: 0.25, fused: 0.5}
  dropout: 0.5
  label_smoothing: 0.1
  epochs: 15
  batch_size: 32
  backbone_rate: 0.02
  init_rate: 1
  new_class_margin: 0
