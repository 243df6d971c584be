"""Draws scenes and views from a recipe. Each is a pure function of the recipe, its seed and an index."""
