# The photos recipe on smaller images, for fewer steps.
model: DINOv2-small
image_shape: [3, 140, 140]
stages: [{after: 0, image_shape: [3, 84, 84]}]
tuned_stages: 4
loss_name: multi_similarity
lr: 1.0e-4
warmup_iter_num: 5
train_batch_size: 32
epochs: 1.2
iter_num_range: [20, 5000]
