# For --task find. Unless it is random, the backbone stays frozen and only the head learns.
model: DINOv2-small
tuned_stages: 0
image_shape: [3, 224, 224]
resize_mode: stretch
split: photos
crop_scale: [0.4, 1]
color_jitter: 0.2
optimizer: adamw
lr: 4.0e-3
weight_decay: 0.05
warmup_iter_num: 20
clip_norm: 5
train_batch_size: 16
epochs: 25
iter_num_range: [400, 30000]
display_iter_step: 100
save_iter_step: 1000
