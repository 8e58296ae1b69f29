"""One structure's scores, and their means. Importing this costs nothing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

SCORED, MISSED, ADDED = "scored", "missed", "added"
ABSENT, UNKNOWN = "not present", "not in the model"
AVERAGED = (
    "dice", "iou", "precision", "recall", "specificity", "hd95", "hausdorff",
    "mean_surface_distance", "surface_dice", "object_f1", "object_dice", "object_hausdorff",
    "lesion_dice",
)  # fmt: skip
ONLY_FOR_OBJECTS = ("object", "lesion")


@dataclass(frozen=True)
class Row:
    """A figure that is not defined is None: it is never 0, and never NaN."""

    label: int | None
    """None for a region, which joins several labels."""
    name: str
    status: str
    unit: str
    size_unit: str
    size_predicted: float
    size_true: float
    dice: float | None = None
    iou: float | None = None
    precision: float | None = None
    recall: float | None = None
    specificity: float | None = None
    hd95: float | None = None
    hausdorff: float | None = None
    mean_surface_distance: float | None = None
    surface_dice: float | None = None
    objects_predicted: int | None = None
    objects_true: int | None = None
    objects_matched: int | None = None
    object_f1: float | None = None
    object_dice: float | None = None
    object_hausdorff: float | None = None
    lesion_dice: float | None = None

    @property
    def is_miss(self) -> bool:
        return self.status in (MISSED, ADDED)


def as_records(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Plain rows with the same keys, without the object scores where no row has them."""
    records = [asdict(row) for row in rows]
    unused = {
        key
        for key in Row.__dataclass_fields__
        if key.startswith(ONLY_FOR_OBJECTS) and all(record[key] is None for record in records)
    }
    return [{k: v for k, v in record.items() if k not in unused} for record in records]


def means(rows: Sequence[Row]) -> dict[str, Any]:
    """Over the regions where there are any, and otherwise over the labels."""
    counted = headline(rows)
    summary: dict[str, Any] = {
        "name": "mean",
        "status": f"{sum(r.is_miss for r in counted)} missed",
    }
    for key in AVERAGED:
        values = [value for row in counted if (value := getattr(row, key)) is not None]
        if values or not key.startswith(ONLY_FOR_OBJECTS):
            summary[key] = fmean(values) if values else None
    return summary | ({"unit": rows[0].unit} if rows else {})


def headline(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.label is None] or list(rows)
