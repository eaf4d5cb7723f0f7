# For --teacher. The student's last stages learn from views whose teacher's vectors are kept.
tuned_stages: 6
cached_views: 2
crop_scale: [0.4, 1]
flip: true
optimizer: adamw
lr: 1.0e-4
warmup_iter_num: 10
train_batch_size: 32
epochs: 4
iter_num_range: [100, 40000]
