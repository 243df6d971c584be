"""Seeded fuzzing of the readers, from inputs that posegen makes. For a long run, in tests/: `python -m fuzz --help`."""
