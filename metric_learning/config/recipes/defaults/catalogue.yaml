# For data with about one picture a class. These lie over the recipe.
made_views: true
split: photos
# The views already vary in size and place, and a packet's print is never seen mirrored.
crop_scale: [0.6, 1]
flip: false
# Synthetic views would favour the tuning that has learnt them, so they cannot choose the blend.
blend_holdout: 0
tuned_share: 0.5
whitening: 0.8
