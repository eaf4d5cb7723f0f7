# For --teacher. Little data gets more views of each image, and more epochs with them.
tuned_stages: 6
cached_views: 1
crop_scale: [0.4, 1]
flip: true
optimizer: adamw
lr: 3.0e-5
warmup_iter_num: 10
train_batch_size: 32
epochs: 2
iter_num_range: [100, 40000]
