"""Checks one frame's labels against its masks, depth, counts and colour."""
