model: DINOv2-small
