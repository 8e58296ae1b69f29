"""A cohort's tables: a row for each case and label, and a summary for each label."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from radpathseg.files import write_text
from radpathseg.formats.tables import as_csv
from radpathseg.metrics.rows import ABSENT, UNKNOWN, Row, as_records
from radpathseg.model.description import Description
from radpathseg.report.record import CaseRecord

RESAMPLES = 2000
SUMMARISED = ("dice", "hd95", "surface_dice", "object_f1", "object_dice", "lesion_dice")


def write_tables(
    folder: Path, records: Sequence[CaseRecord], model: Description, expected: int
) -> None:
    from radpathseg.report.page import cohort_page

    write_text(folder / "results.csv", as_csv(case_rows(records)), replace=True)
    if summary := summarise([row for record in records for row in record.rows]):
        write_text(folder / "summary.csv", as_csv(summary), replace=True)
    else:
        (folder / "summary.csv").unlink(missing_ok=True)
    write_text(folder / "report.html", cohort_page(records, model, expected), replace=True)


def case_rows(records: Sequence[CaseRecord]) -> list[dict[str, Any]]:
    """Scores where there is truth, sizes where there is none, and errors."""
    return [
        {"case": record.name, **row, "error": record.error}
        for record in records
        for row in as_records(record.rows) or record.sizes or [{}]
    ]


def summarise(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Means over cases, with 95% bootstrap intervals. A miss has Dice 0 and no distance."""
    groups = defaultdict(list)
    for row in rows:
        if row.status not in (ABSENT, UNKNOWN):
            groups[row.label, row.name, row.unit].append(row)
    summary = []
    for (label, name, unit), own in groups.items():
        line: dict[str, Any] = {"label": label, "name": name, "cases": len(own)}
        line |= {"misses": sum(row.is_miss for row in own), "unit": unit}
        for key in SUMMARISED:
            values = np.array([v for row in own if (v := getattr(row, key)) is not None])
            if values.size:
                low, high = _interval(values)
                line |= {key: float(values.mean()), f"{key}_low": low, f"{key}_high": high}
        summary.append(line)
    return summary


def _interval(values: np.ndarray) -> tuple[float | None, float | None]:
    if values.size < 2:
        return None, None
    random = np.random.default_rng(0)
    means = [random.choice(values, (RESAMPLES // 20, values.size)).mean(axis=1) for _ in range(20)]
    low, high = np.percentile(means, (2.5, 97.5)).tolist()
    return low, high
