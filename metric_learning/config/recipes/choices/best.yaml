sides: {SigLIP2-base: 224, DINOv2-small: 224, DINOv2-base: 224}
images: 400
efforts:
  - models: &siglip [SigLIP2-base, SigLIP2-base-256, SigLIP2-base-384]
    catalogue: true
    options: {total_iter_num: 0, whitening: 0.3}
  - models: *siglip
    training_scale: 0.8
    options: {epochs: 3}
  - below: 0.3
    side: 392
    training_scale: 0.8
    options: {tuned_stages: 8, epochs: 20, lr: 1.0e-4, flip: false, crop_scale: [0.5, 1]}
  - below: 0.75
    side: 280
    training_scale: 0.8
  - side: 280
    training_scale: 0.8
    options: {epochs: 2.5, lr: 3.0e-5}
