# For a model that starts from random weights.
optimizer: adamw
lr: 2.0e-3
classifier_lr_scale: 5
warmup_iter_num: 10
epochs: 30
iter_num_range: [300, 100000]
train_batch_size: 64
