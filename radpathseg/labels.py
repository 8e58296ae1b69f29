"""What a label value means: its name, colour and SNOMED CT code."""

import colorsys
import re
import unicodedata
from dataclasses import dataclass

from radpathseg.strict import Strict, require

MAX_LABEL_VALUE = 65535
SLICER_CONTEXT = "Segmentation category and type - DICOM master list"
SLICER_NO_REGION = "Anatomic codes - DICOM master list~^^~^^"


@dataclass(frozen=True)
class Code(Strict):
    value: str
    meaning: str
    scheme: str = "SCT"

    def __post_init__(self) -> None:
        text = self.value + self.meaning + self.scheme
        require(not re.search(r"[~^|\n]", text), "a code cannot hold ~, ^, | or a line break")


@dataclass(frozen=True)
class Terminology(Strict):
    category: Code
    type: Code
    modifier: Code | None = None

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for the same structure, whatever its category and wording."""
        return self.type.scheme, self.type.value, self.modifier.value if self.modifier else ""

    def to_slicer(self) -> str:
        codes = (self.category, self.type, self.modifier)
        parts = (f"{c.scheme}^{c.value}^{c.meaning}" if c else "^^" for c in codes)
        return "~".join([SLICER_CONTEXT, *parts, SLICER_NO_REGION])

    @classmethod
    def from_slicer(cls, entry: str) -> "Terminology | None":
        """None for an empty entry, and for the "Tissue" that Slicer gives every new segment."""
        parts = [part.split("^") for part in entry.split("~")[1:4]]
        if len(parts) < 3 or any(len(part) != 3 for part in parts):
            return None
        category, kind, modifier = (Code(v, m, s) if v else None for s, v, m in parts)
        if category is None or kind is None or kind.meaning == "Tissue":
            return None
        return cls(category, kind, modifier)


@dataclass(frozen=True)
class Label(Strict):
    value: int
    name: str
    color: tuple[int, int, int]
    terminology: Terminology | None = None
    usual_ml: tuple[float, float] | None = None
    """A wide range for adults; a volume outside it is flagged for review."""

    def __post_init__(self) -> None:
        require(0 < self.value <= MAX_LABEL_VALUE, f"label values must be 1 to {MAX_LABEL_VALUE}")
        require(all(0 <= n <= 255 for n in self.color), "colours must be 0 to 255")

    @classmethod
    def unnamed(cls, value: int) -> "Label":
        """Golden-ratio hues keep neighbouring values apart."""
        r, g, b = (round(255 * n) for n in colorsys.hsv_to_rgb(value * 0.618 % 1, 0.65, 0.9))
        return cls(value, f"label {value}", (r, g, b))

    @property
    def is_named(self) -> bool:
        """False for the names that programs make up, such as "Segment_2"."""
        return not re.fullmatch(r"(label|segment)?[ _]?\d*", self.name, re.IGNORECASE)


@dataclass(frozen=True)
class Region(Strict):
    """Labels that are scored together, such as a tumour's core."""

    name: str
    values: tuple[int, ...]


def name_key(name: str) -> str:
    """Equal for "Kidney_Left" and "left kidney"."""
    return " ".join(sorted(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())))
