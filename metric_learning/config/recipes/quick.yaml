# DINOv2 on small images, for few steps, with a small download. See also choices/quick.yaml.
model: DINOv2-small
image_shape: [3, 140, 140]
tuned_stages: 3
loss_name: supcon
lr: 7.0e-5
warmup_iter_num: 5
train_batch_size: 32
classes_by_size: true
epochs: 1
iter_num_range: [20, 5000]
whitening: 0.5
