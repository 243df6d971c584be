"""Wording that messages share."""


def count_of(count: int, noun: str) -> str:
    """A count with its noun, such as "1 frame" or "2,500 frames"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
