"""Calibration files as their tools write them. `documents` parses a file, and `tools.cameras_in` finds its cameras."""
