"""Frames as users meet them: lazily decoded, in metres, with their models at hand."""
