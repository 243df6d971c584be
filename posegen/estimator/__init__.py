"""A compact pose estimator: a network gives the model's point at each pixel of a crop, and a solver the pose."""

BACKBONE = "timm/resnet18.a1_in1k"
MIN_CONFIDENCE = 0.3
