# For --task find. Small things need the pixels.
model: DINOv2-small
tuned_stages: 4
image_shape: [3, 336, 336]
resize_mode: stretch
split: photos
crop_scale: [0.4, 1]
color_jitter: 0.2
optimizer: adamw
lr: 3.0e-3
weight_decay: 0.05
warmup_iter_num: 20
clip_norm: 5
train_batch_size: 8
epochs: 16
iter_num_range: [600, 30000]
display_iter_step: 100
save_iter_step: 2000
