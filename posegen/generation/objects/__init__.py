"""Turns names and mesh files into the objects that are shipped, simulated and drawn."""
