"""Datasets as they lie on the disk, and frames as `posegen.load` returns them."""
