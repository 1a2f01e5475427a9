# The whole of ACM on a frozen DINOv2-S: minutes on a CPU.
method:
  name: acm
  backbone: vit_small_patch14_dinov2.lvd142m
  frozen: true
  depth_input: normals
  image_size: 240
  pool: true
  node_score: distinct
  graph_width: 64
  votes: {rgb: 1, depth: 0, fused: 0.5}
  by_quality: true
  global_width: 1024
  dropout: 0.7
  label_smoothing: 0.03
  balance_classes: true
  epochs: 10
  learning_rate: 0.0005
  depth_rate: 2.5
  weight_decay: 0.05
  schedule: cosine
  init_rate: 0.2
  new_class_margin: 0.2
validation:
  refit: true
