sides: {SigLIP2-base: 224, DINOv2-small: 224}
images: 240
efforts:
  # A whitening from synthetic views gains all that is safe to gain without real photos.
  - models: &siglip [SigLIP2-base, SigLIP2-base-256, SigLIP2-base-384]
    catalogue: true
    options: {total_iter_num: 0, whitening: 0.3, tuned_stages: 0, tune_pooling: true}
  # Only the pooling learns, so each photo passes through the blocks once.
  - models: *siglip
    options:
      {tuned_stages: 0, tune_pooling: true, cached_views: 1, crop_scale: [1, 1], flip: false,
       view_cache_mb: 65536, lr: 1.0e-4, train_batch_size: 64, samples_each_class: 2,
       epochs: 5, iter_num_range: [60, 4000]}
  # What tells these classes apart is fine detail that the backbone has learnt to ignore, such as
  # an animal's markings. A mirror image or a small crop would destroy it. Tuning always gains
  # here, and a few held-out classes score too near chance to choose the blend.
  - below: 0.3
    catalogue: false
    training_scale: 0.7
    options:
      {tuned_stages: 8, epochs: 8, lr: 1.0e-4, flip: false, crop_scale: [0.5, 1],
       blend_holdout: 0, tuned_share: 0.8, whitening: 0.7}
  - below: 0.75
    training_scale: 0.7
  # Little is left to learn.
  - catalogue: false
    training_scale: 0.7
    options: {epochs: 1, whitening: 0.3}
