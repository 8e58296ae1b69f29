"""Rows as CSV for spreadsheets, and as aligned text for terminals."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

Record = Mapping[str, Any]
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_csv(records: Iterable[Record]) -> str:
    """With a byte-order mark, by which Excel knows UTF-8. Text never starts as a formula does."""
    rows = list(records)
    text = io.StringIO()
    writer = csv.DictWriter(text, _columns(rows))
    writer.writerow({key: as_cell(key) for key in writer.fieldnames})
    writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)
    return "\ufeff" + text.getvalue()


def as_text(records: Iterable[Record]) -> str:
    rows = list(records)
    columns = _columns(rows)
    cells = [columns, *([shown(row.get(key)) for key in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(c.ljust(w) for c, w in zip(line, widths, strict=True)) for line in cells)
    return "\n".join(line.rstrip() for line in lines)


def shown(value: Any) -> str:
    if isinstance(value, float):
        return (
            f"{value:.0f}"
            if abs(value) >= 1000
            else f"{value:.1f}"
            if abs(value) >= 10
            else f"{value:.3f}"
        )
    if isinstance(value, tuple | list):
        return " ".join(map(str, value))
    return "" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def _columns(rows: list[Record]) -> list[str]:
    return list({key: None for row in rows for key in row})


def as_cell(value: Any) -> Any:
    if isinstance(value, tuple | list):
        value = shown(value)
    if isinstance(value, float):
        return f"{value:.7g}"
    return "'" + value if isinstance(value, str) and FORMULA.match(value) else value
