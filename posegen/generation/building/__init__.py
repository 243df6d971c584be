"""Runs the pipeline from a recipe to published shards."""
