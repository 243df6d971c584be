"""Sizes past which input is refused. All lie well above real use."""

MAX_IMAGE_SIDE = 8192
MAX_FACES = 10_000_000
MAX_INSTANCES = 5000
MAX_MEMBER_BYTES = 1 << 30
# Frame keys are two six-digit numbers: the scene and the view.
MAX_SCENES = 1_000_000
