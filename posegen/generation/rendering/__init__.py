"""Draws scenes through EGL: colour, metric depth and instance ids."""
