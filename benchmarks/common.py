"""What the benchmarks share: their arguments, their inputs and their tables.

DATA holds acdc, synapse, brats and glas as their owners name the files, each split into train
and test.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from radpathseg.formats.tables import as_text

DATA_SETS = {
    "cardiac-mri": "acdc",
    "abdomen-ct": "synapse",
    "brain-tumor-mri": "brats",
    "colon-glands": "glas",
}
SEQUENCES = ("flair", "t1", "t1ce", "t2")
Rows = Iterator[dict[str, Any]]
Case = tuple[list[Path], Path]
"""A case's inputs and its labels."""

sys.path.append(str(Path(__file__).resolve().parents[1] / "Testing"))


def arguments(text: str, parts: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=text)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    return parser


def cases(data: Path, model: str, split: str) -> list[Case]:
    root = data / DATA_SETS[model] / split
    if model == "cardiac-mri":
        return [
            ([Path(str(p).replace("_gt.", "."))], p) for p in sorted(root.glob("*/*_gt.nii.gz"))
        ]
    if model == "abdomen-ct":
        return [
            ([p], root / "label" / p.name.replace("img", "label"))
            for p in sorted(root.glob("img/*"))
        ]
    if model == "colon-glands":
        return [
            (list(root.glob(p.name.replace("_anno" + p.suffix, ".*"))), p)
            for p in sorted(root.glob("*_anno.*"))
        ]
    return [
        ([p.with_name(p.name.replace("_seg", f"_{s}")) for s in SEQUENCES], p)
        for p in sorted(root.glob("*/*_seg.nii.gz"))
    ]


def clinical_case(data: Path, model: str, folder: Path, slices: int = 120) -> Case:
    """The first test case, at the size that scanners give: CT of 512 x 512, a brain at 1 mm."""
    inputs, labels = cases(data, model, "test")[0]
    if model in ("cardiac-mri", "colon-glands"):
        return inputs, labels
    folder = Path(tempfile.mkdtemp(dir=folder))
    for path in (*inputs, labels):
        image = sitk.ReadImage(path)
        extent = np.multiply(image.GetSize(), image.GetSpacing())
        size = (512, 512, slices) if model == "abdomen-ct" else (240, 240, 155)
        spacing = extent / size if model == "abdomen-ct" else np.ones(3)
        corner = (np.array(image.GetSize()) - 1) / 2 - (
            np.array(size) - 1
        ) / 2 * spacing / image.GetSpacing()
        resampled = sitk.Resample(
            image,
            size,
            sitk.Transform(),
            sitk.sitkLabelLinear if path == labels else sitk.sitkLinear,
            image.TransformContinuousIndexToPhysicalPoint(corner.tolist()),
            spacing.tolist(),
            image.GetDirection(),
            0,
            sitk.sitkUInt8 if path == labels else sitk.sitkInt16,
        )
        sitk.WriteImage(resampled, folder / path.name, compressionLevel=1)
    return [folder / path.name for path in inputs], folder / labels.name


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def timed(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_gb(pid: int | None = None) -> float:
    """Linux only. Unlike getrusage, this leaves out the memory of the process's parent."""
    status = Path(f"/proc/{pid or os.getpid()}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def show(rows: Sequence[Mapping[str, Any]]) -> None:
    print(as_text(rows), end="\n\n", flush=True)


def show_machine() -> None:
    import torch

    from radpathseg.inference.device import choose_device

    print(
        f"{choose_device()}; {torch.get_num_threads()} threads; torch {torch.__version__}",
        flush=True,
    )
