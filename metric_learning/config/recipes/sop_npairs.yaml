# PaddleCV's npairs recipe for Stanford Online Products. Not reproduced here.
# It fine-tunes the sop_arcmargin model: give that as --pretrained_model.
loss_name: npairs
train_batch_size: 120
samples_each_class: 2
lr: 1.0e-4
lr_strategy: constant
total_iter_num: 100000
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
