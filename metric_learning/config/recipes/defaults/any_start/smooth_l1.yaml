# Nearly every target is 0. With long vectors, the cheapest way there is to flatten the features.
loss_name: smooth_l1
embedding_length: 0.05
