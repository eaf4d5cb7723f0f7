# A pretrained model's vectors are long, and this loss would spend the run on shrinking them.
loss_name: npairs
embedding_length: 4
