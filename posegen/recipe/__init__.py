"""The keys of a recipe, and how files, flags and arguments are merged into one."""
