"""Measures how far each label is from the pose that its frame shows, and names what those offsets share."""
