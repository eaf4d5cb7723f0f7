# The embedded digits: learns in seconds, with no download.
model: Conv4
image_shape: [1, 16, 48]
embedding_size: 64
total_iter_num: 300
test_iter_step: 100
test_batch_size: 100
crop_scale: [1, 1]
flip: false
