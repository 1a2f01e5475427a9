# The best DMP that room-grouped cross-validation on NYUv2's training split found.
method:
  name: dmp
  sift: {patches: [24], step: 6, root: true, mirror: true, contrast_floor: 2}
  shape: {enabled: true, image_side: 150, patches: [16], step: 4, root: true, mirror: true}
  codewords: 1024
  pyramid: [1, 2, 3]
  power: 0.5
  balance_scores: true
validation:
  refit: true
