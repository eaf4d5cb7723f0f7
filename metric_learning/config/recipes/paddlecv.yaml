# The way in which PaddleCV's scripts train. The length is still sized to the data.
model: ResNet50
optimizer: momentum
lr: 0.01
weight_decay: 1.0e-4
lr_strategy: piecewise_decay
classifier_lr_scale: 1
warmup_iter_num: 0
freeze_bn: false
bn_neck: false
loss_name: arcmargin
arc_scale: 80
arc_margin: 0.15
classifier_from_means: false
whitening: 0
