sides: {DINOv2-small: [224, 280, 336], DINOv2-base: [224], SigLIP2-base: [224]}
images: 400
training_scale: 0.8
whitening: [0.3, 0.7]
efforts:
  - below: 0.3
    side: 280
    options: {tuned_stages: 8, epochs: 10, lr: 1.0e-4, flip: false, crop_scale: [0.5, 1]}
  - below: 0.75
    options: {}
  - below: 2
    options: {epochs: 2.5, lr: 3.0e-5}
