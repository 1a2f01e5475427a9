# acm-text on the large SigLIP 2 and DINOv2, which take seven times the arithmetic.
extends: acm-text
method:
  backbone: google/siglip2-large-patch16-256
  depth_backbone: vit_large_patch14_dinov2.lvd142m
  image_size: 272
  crop_size: 256
  depth_scale: 0.875
