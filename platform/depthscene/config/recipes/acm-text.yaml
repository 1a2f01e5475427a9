# acm-frozen on SigLIP 2, which also knows the classes' names. DINOv2 reads depth better.
extends: acm-frozen
method:
  backbone: google/siglip2-base-patch16-224
  depth_backbone: vit_small_patch14_dinov2.lvd142m
  standardise: true
  name_weight: 0.2
  votes.fused: 0.2
  alignment: 15
  depth_balance: 1.5
