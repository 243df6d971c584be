# A pose network that learns from scratch on a CPU, for parts of about 30 to 60 pixels. It needs Ultralytics 8.4.
# Nearly all of its work is in plain 3x3 convolutions on small maps, which a CPU does fastest.
nc: 1  # data.yaml overrides this and kpt_shape.
kpt_shape: [9, 3]
reg_max: 1
activation: nn.ReLU()

backbone:
  - [-1, 1, Conv, [32, 6, 4, 1]]  # stride 4
  - [-1, 1, Conv, [64, 3, 2]]  # stride 8
  - [-1, 1, Bottleneck, [64]]
  - [-1, 1, Conv, [64, 3, 2]]  # stride 16
  - [-1, 4, Bottleneck, [64, true, 1, [3, 3], 1.0]]

head:
  - [[-1], 1, Pose26, [nc, kpt_shape]]
