sides: {DINOv2-small: [224]}
images: 320
training_scale: 0.7
whitening: [0.3, 0.7]
efforts:
  # What tells these classes apart is fine detail that the backbone has learnt to ignore, such as
  # an animal's markings. A mirror image or a small crop would destroy it.
  - below: 0.3
    options: {tuned_stages: 8, epochs: 7, lr: 1.0e-4, flip: false, crop_scale: [0.5, 1]}
  - below: 0.75
    options: {}
  # Little is left to learn.
  - below: 2
    options: {epochs: 1}
