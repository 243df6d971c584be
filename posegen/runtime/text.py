"""Wording that messages share."""


def count_of(count: int, noun: str) -> str:
    """A count with its noun, such as "1 frame" or "2,500 frames"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def aligned(table: list[list[str]]) -> list[str]:
    """The table's lines, with each column padded to one width."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
