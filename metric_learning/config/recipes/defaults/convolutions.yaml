# For fine-tuning a pretrained convolutional model. Batch statistics of a few classes
# would undo what it knows of all the others, so they stay frozen.
lr: 1.0e-4
classifier_lr_scale: 100
freeze_bn: true
warmup_iter_num: 10
epochs: 5
iter_num_range: [50, 30000]
train_batch_size: 64
classifier_from_means: true
whitening: 0.3
