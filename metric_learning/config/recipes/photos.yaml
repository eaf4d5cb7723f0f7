# For photos of anything: DINOv2 with its last blocks tuned, sized to the data.
model: DINOv2-small
# Training crops are enlarged parts of a photo, so the whole of it is used at a larger size.
image_shape: [3, 168, 168]
stages: [{after: 0, image_shape: [3, 126, 126]}]
tuned_stages: 4
loss_name: supcon
lr: 5.0e-5
train_batch_size: 32
epochs: 2.5
iter_num_range: [40, 20000]
whitening: 0.3
