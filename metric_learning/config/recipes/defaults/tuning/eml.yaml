# A pretrained model's vectors are long, and this loss would spend the run on shrinking them.
loss_name: eml
embedding_length: 3
