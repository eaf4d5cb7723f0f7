# As photos.yaml, with more pixels and more steps.
sides: {SigLIP2-base-384: 384, DINOv2-small: 224, DINOv2-base: 224}
images: 320
efforts:
  - models: &siglip [SigLIP2-base, SigLIP2-base-256, SigLIP2-base-384]
    catalogue: true
    options: {total_iter_num: 0, whitening: 0.3, tuned_stages: 0, tune_pooling: true}
  - models: *siglip
    options:
      {tuned_stages: 0, tune_pooling: true, cached_views: 1, crop_scale: [1, 1], flip: false,
       view_cache_mb: 65536, lr: 1.0e-4, train_batch_size: 64, samples_each_class: 2,
       epochs: 6, iter_num_range: [80, 4000]}
  - below: 0.3
    catalogue: false
    side: 392
    training_scale: 0.8
    options:
      {tuned_stages: 8, epochs: 20, lr: 1.0e-4, flip: false, crop_scale: [0.5, 1],
       blend_holdout: 0, tuned_share: 0.8, whitening: 0.7}
  - below: 0.75
    catalogue: false
    side: 280
    training_scale: 0.8
  - catalogue: false
    side: 280
    training_scale: 0.8
    options: {epochs: 2.5, lr: 3.0e-5, whitening: 0.3}
