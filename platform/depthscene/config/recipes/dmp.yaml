method:
  name: dmp
validation:
  refit: true
