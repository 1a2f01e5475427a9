# Zhou, Huang, Wang and Tan: SIFT, LLC and pooling by depth planes. The paper names no pyramid.
method:
  name: dmp
  codewords: 1024
  pyramid: [1]
validation:
  refit: true
