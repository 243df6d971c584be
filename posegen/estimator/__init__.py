"""A compact pose estimator: a detector gives boxes, a network the model's points in each, and a solver the pose."""

BACKBONE = "timm/resnet18.a1_in1k"
MIN_CONFIDENCE = 0.5
MIN_RANKED_CONFIDENCE = 0.1  # for datasets: their scores rank the findings, so a false one costs little
