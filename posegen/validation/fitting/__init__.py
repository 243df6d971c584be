"""Fits a model's pose to the colour, depth and mask of one frame. It knows nothing of datasets."""
