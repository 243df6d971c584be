"""Checks labels against pixels. It shares no code with sampling or rendering, and needs no GL."""
