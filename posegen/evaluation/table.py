"""The result of an evaluation: one row for each condition, as text, JSON or a page."""

import json
import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from posegen import pages
from posegen.conditions import NOMINAL, Condition
from posegen.evaluation.intervals import ConfidenceInterval
from posegen.evaluation.plots import plots
from posegen.formats.outputs import EVALUATION_JSON, write_output
from posegen.geometry.arrays import Image
from posegen.runtime.text import aligned


@dataclass(frozen=True)
class Row:
    """The score of one subject under one condition."""

    subject: str  # what is judged: a tracker, or an object
    condition: Condition
    score: ConfidenceInterval | None  # None where the axis does not apply
    cells: dict[str, str]  # further columns, by heading
    data: dict[str, Any]  # the same as numbers
    note: str = ""


@dataclass(frozen=True)
class Figure:
    """Pictures at the end of the page, by caption."""

    title: str
    text: str
    pictures: dict[str, Image]


@dataclass(frozen=True)
class Evaluation:
    """What `score`, `axes`, `track` and `push` return. Print it for a table.

    Attributes:
        title: The table's heading.
        subject: The heading of the rows' subjects, such as "object" or "tracker", and their key in JSON.
        measure: The heading of their scores.
        rows: One for each subject and condition. A row's `data` holds its numbers by name.
        notes: What a reader must know to interpret the scores.
        data: Further results, which JSON holds beside the rows.
        figure: Pictures for the end of the HTML page.
        ok: False if a policy's input leaks the simulator's state.
        alerts: The notes that void the scores, such as a leak. The HTML page starts with them.
        conclusion: What the rows show, in paragraphs, for the top of the HTML page.
        sections: Further tables by title, each with the headings of the rows' cells that it takes.
    """

    title: str
    subject: str
    measure: str
    rows: list[Row]
    notes: list[str]
    data: dict[str, Any] = field(default_factory=dict)
    figure: Figure | None = None
    ok: bool = True
    alerts: list[str] = field(default_factory=list)
    conclusion: list[str] = field(default_factory=list)
    sections: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Order the rows by subject and axis as first met, with the nominal one first, and then by size."""
        subjects = [row.subject for row in self.rows]
        axes = [NOMINAL, *(row.condition.axis for row in self.rows)]

        def place(row: Row) -> tuple[int, int, float]:
            size = row.condition.value if isinstance(row.condition.value, float) else 0
            return subjects.index(row.subject), axes.index(row.condition.axis), size

        self.rows.sort(key=place)

    def as_dict(self) -> dict[str, Any]:
        """The content of the JSON report."""
        rows = [
            {
                self.subject: row.subject,
                "axis": row.condition.axis,
                "value": row.condition.value,
                "family": row.condition.family or None,
                **row.data,
                "note": row.note,
            }
            for row in self.rows
        ]
        return {**self.data, "notes": self.notes, "rows": rows}

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """Write the report as JSON."""
        write_output(path, EVALUATION_JSON, json.dumps(self.as_dict(), indent=1).encode() + b"\n")

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained page with the table and a plot for each axis."""
        pictures = self.figure.pictures if self.figure else {}
        pages.write(
            "evaluation",
            Path(path),
            report=self,
            tables=self._tables(),
            plots=plots([(row.subject, row.condition, row.score) for row in self.rows if row.score]),
            pictures={caption: pages.data_uri(picture) for caption, picture in pictures.items()},
        )

    def __str__(self) -> str:
        notes = [textwrap.fill(note, 116, subsequent_indent="  ", break_on_hyphens=False) for note in self.notes]
        lines = []
        for title, table in self._tables().items():
            lines += [title or self.title, "", *aligned(table), ""]
        return "\n".join([*lines, *notes])

    def _tables(self) -> dict[str, list[list[str]]]:
        """The sections that have cells, after the main table. That has no title, and goes if they take all cells."""
        headings = list(dict.fromkeys(heading for row in self.rows for heading in row.cells))
        sections = {title: own for title, own in self.sections.items() if set(own) & set(headings)}
        rest = [heading for heading in headings if not any(heading in own for own in sections.values())]
        tables = {}
        if rest or not sections:
            cells = [[str(row.score or "n/a"), *_cells(row, rest), row.note] for row in self.rows]
            tables[""] = _table(self.subject, [f"{self.measure} [95%]", *rest, ""], self.rows, cells)
        for title, own in sections.items():
            rows = [row for row in self.rows if any(_cells(row, own))]
            tables[title] = _table(self.subject, own, rows, [_cells(row, own) for row in rows])
        return tables


def _cells(row: Row, headings: list[str]) -> list[str]:
    return [row.cells.get(heading, "") for heading in headings]


def _table(subject: str, headings: list[str], rows: list[Row], cells: list[list[str]]) -> list[list[str]]:
    """Put each row's names before its cells, and drop the empty columns."""
    table = [[subject, "family", "axis", "value", *headings]]
    for row, own in zip(rows, cells, strict=True):
        table.append([row.subject, row.condition.family, row.condition.axis, row.condition.label, *own])
    used = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(line) for line in zip(*used, strict=True)]
