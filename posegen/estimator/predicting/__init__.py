"""The inputs and outputs of `predict`: photographs, videos and datasets in, poses and overlays out."""
