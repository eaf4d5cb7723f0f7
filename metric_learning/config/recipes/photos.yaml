# For photos of anything: the backbone and the effort are chosen as choices/photos.yaml says.
model: DINOv2-small
image_shape: [3, 224, 224]
tuned_stages: 4
loss_name: supcon
lr: 5.0e-5
train_batch_size: 32
classes_by_size: true
epochs: 2
iter_num_range: [40, 20000]
whitening: 0.5
blend_holdout: 0.15
