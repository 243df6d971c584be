"""What runs the work: worker processes, compiled kernels, progress bars, limits and safe writing."""
