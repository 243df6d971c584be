"""Writes a changed copy of a dataset: `inject` adds a fault, and `repair` undoes the diagnosed ones."""
