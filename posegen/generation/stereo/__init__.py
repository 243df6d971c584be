"""A simulated stereo depth camera: its infrared pictures, their matching, and the alignment of its depth."""
