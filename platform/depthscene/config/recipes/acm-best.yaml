# acm on DINOv2-L, which takes about 3.5 times the arithmetic and memory.
extends: acm
method:
  backbone: vit_large_patch14_dinov2.lvd142m
