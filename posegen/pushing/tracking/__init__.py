"""Finds an object's position from a depth camera."""
