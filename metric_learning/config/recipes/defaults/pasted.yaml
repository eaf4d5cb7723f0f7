# Over finder.yaml, for pasted scenes. Tuned blocks, or a longer run, would learn the seams.
image_shape: [3, 224, 224]
tuned_stages: 0
cached_views: 1
lr: 4.0e-3
train_batch_size: 16
total_iter_num: 500
