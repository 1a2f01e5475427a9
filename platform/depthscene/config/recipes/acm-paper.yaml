# The paper's design and training, which are the defaults. Its Places365 AlexNet is on no model hub,
# so ImageNet's ResNet-18 stands in. With the Places project's file, add:
#   method.backbone=alexnet method.weights=alexnet_places365.pth.tar
method:
  name: acm
  backbone: resnet18.a1_in1k
validation:
  refit: true
