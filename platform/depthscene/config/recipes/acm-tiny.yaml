# The whole of ACM on a three-layer network: no download, and seconds on a CPU.
method:
  name: acm
  backbone: tiny
  weights: random
  image_size: 64
  crop_size: 56
  flip: true
  pool: true
  graph_width: 32
  global_width: 64
  dropout: 0.2
  epochs: 12
  batch_size: 16
  learning_rate: 0.005
  schedule: cosine
