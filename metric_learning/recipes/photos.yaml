# For photos of anything: DINOv2 with its last blocks tuned, sized to the data.
model: DINOv2-small
# Training crops are enlarged parts of a photo, so the whole of it is used at a larger size.
image_shape: [3, 168, 168]
stages: [{after: 0, image_shape: [3, 112, 112]}]
tuned_stages: 6
loss_name: multi_similarity
lr: 1.0e-4
train_batch_size: 32
epochs: 3
iter_num_range: [40, 20000]
