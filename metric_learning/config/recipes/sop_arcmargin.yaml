# PaddleCV's arcmargin recipe for Stanford Online Products. Not reproduced here.
loss_name: arcmargin
arc_scale: 80
arc_margin: 0.15
train_batch_size: 256
lr: 0.01
lr_strategy: piecewise_decay
lr_steps: [15000, 25000]
total_iter_num: 30000
model: ResNet50
image_shape: [3, 224, 224]
crop_scale: [0.08, 1]
flip: true
freeze_bn: false
bn_neck: false
optimizer: momentum
weight_decay: 1.0e-4
classifier_lr_scale: 1
warmup_iter_num: 0
classifier_from_means: false
whitening: 0
