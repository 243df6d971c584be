"""Sizes past which input is refused. All lie well above real use."""

MAX_IMAGE_SIDE = 8192
MAX_PANORAMA_SIDE = 32768  # and that of a texture set's maps
MAX_FACES = 10_000_000
MAX_INSTANCES = 5000
MAX_MEMBER_BYTES = 1 << 30
MAX_MASK_PIXELS = 1 << 30  # within the boxes of one frame's masks of one kind
MAX_JSON_DEPTH = 32
MAX_RECIPE_BYTES = 16 << 20
MAX_SYMMETRIES = 1000  # of one model
# Frame keys are two six-digit numbers: the scene and the view.
MAX_SCENES = 1_000_000
