# For small drawings and characters: no download, and a mirror image is another class.
model: Conv4
image_shape: [1, 48, 48]
resize_mode: trim
block_channels: [32, 64, 128, 128]
block_convs: [1, 2, 2, 1]
loss_name: supcon
logit_scale: 9
samples_each_class: 2
turned_classes: true
lr: 1.0e-2
weight_decay: 0.2
train_batch_size: 128
epochs: 17
iter_num_range: [500, 100000]
display_iter_step: 100
test_batch_size: 128
crop_scale: [1, 1]
flip: false
rotation: 8
zoom: 0.05
shift: 0.02
