"""Cameras, transforms, meshes and masks. Nothing here reads a file."""
