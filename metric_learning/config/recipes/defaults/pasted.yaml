# Over finder.yaml, for pasted scenes. Tuned blocks, or a longer run, would learn the seams.
image_shape: [3, 280, 280]
tuned_stages: 0
cached_views: 1
lr: 2.0e-3
train_batch_size: 16
total_iter_num: 400
