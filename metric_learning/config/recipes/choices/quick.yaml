sides: {DINOv2-small: [140]}
images: 160
tries_geometries: false
training_scale: 0.7
whitening: [0.3, 0.7]
