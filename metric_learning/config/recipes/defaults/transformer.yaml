# For fine-tuning a pretrained transformer.
lr: 5.0e-5
classifier_lr_scale: 100
tuned_stages: 4
warmup_iter_num: 10
epochs: 4
iter_num_range: [50, 30000]
train_batch_size: 64
classifier_from_means: true
