"""Prepared cases on disk. Reading them needs only numpy, and maps them without loading them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from radpathseg.geometry import Spacing
from radpathseg.strict import Strict, parse, read_json

INDEX_FILE = "cases.json"


@dataclass(frozen=True)
class CachedCase(Strict):
    name: str
    file: str
    validation: bool
    zoom_kji: Spacing
    """Cached voxels in one voxel of the model's grid."""
    reviewed: tuple[bool, ...]
    """For each class, whether its absence in this case means something."""


@dataclass(frozen=True)
class Index(Strict):
    cases: tuple[CachedCase, ...]


class Cache:
    """Each case has three arrays.

    image: float16 (channel, k, j, i), normalised. classes: uint8 (plane, k, j, i), where a
    second plane marks objects' cores. points: (n, 4), a class and a voxel that has it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases = parse(Index, read_json(folder / INDEX_FILE), folder / INDEX_FILE).cases

    @property
    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())

    def array(self, case: CachedCase, kind: str) -> np.ndarray:
        return np.load(self.folder / f"{case.file}-{kind}.npy", mmap_mode="r")
