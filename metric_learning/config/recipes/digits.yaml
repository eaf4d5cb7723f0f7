# The embedded digits: learns in seconds, with no download.
model: Conv4
image_shape: [1, 16, 48]
lr: 1.0e-2
total_iter_num: 400
display_iter_step: 20
test_iter_step: 200
save_iter_step: 200
test_batch_size: 100
crop_scale: [1, 1]
flip: false
