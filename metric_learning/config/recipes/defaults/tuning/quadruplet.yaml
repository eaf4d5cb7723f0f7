# Only a batch's two worst pairs give a gradient. The larger the batch, the more often they are
# freaks, and the cheapest way to satisfy them is to pull all the vectors together.
loss_name: quadruplet
lr: 1.0e-5
train_batch_size: 8
samples_each_class: 2
