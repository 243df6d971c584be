"""Runs the checks over a whole dataset, and judges what no single frame can show."""
