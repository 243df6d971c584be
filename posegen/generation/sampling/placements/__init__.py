"""The built-in ways to lay a scene out. Each has a `place` function, and an entry in recipe/placements.py."""
