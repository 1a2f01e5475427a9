# acm-frozen on small images, for a laptop or a robot: a quarter of its arithmetic.
extends: acm-frozen
method:
  image_size: 150
  depth_side: 320
  crop_size: 140
  depth_scale: 0.5
  global_width: 2048
  learning_rate: 0.0003
