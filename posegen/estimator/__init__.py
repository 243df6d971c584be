"""A compact pose estimator: a detector gives boxes, a network the model's points in each, and a solver the pose."""

BACKBONE = "timm/resnet18.a1_in1k"
MIN_CONFIDENCE = 0.25
