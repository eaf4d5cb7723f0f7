# The most accurate model that we can find, from any backbone. See also choices/best.yaml.
model: DINOv2-small
image_shape: [3, 224, 224]
tuned_stages: 4
loss_name: supcon
lr: 5.0e-5
train_batch_size: 32
classes_by_size: true
epochs: 5
iter_num_range: [80, 40000]
whitening: 0.5
blend_holdout: 0.15
