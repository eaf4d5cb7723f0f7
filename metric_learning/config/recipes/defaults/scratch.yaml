# For a model that starts from random weights. Its vectors all point much the same way, so a
# classifier gets going many times sooner behind a batch norm, and with a low scale.
bn_neck: true
loss_name: arcmargin
arc_scale: 16
arc_margin: 0.3
lr: 5.0e-3
classifier_lr_scale: 5
warmup_iter_num: 10
epochs: 30
iter_num_range: [300, 100000]
train_batch_size: 64
