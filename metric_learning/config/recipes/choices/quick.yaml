sides: {DINOv2-small: 140}
images: 160
tries_crop: false
efforts:
  - training_scale: 0.7
