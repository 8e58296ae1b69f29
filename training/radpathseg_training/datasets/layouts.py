"""Finds which layout a folder has."""

from pathlib import Path

from radpathseg.errors import RadPathSegError
from radpathseg_training.datasets import papers
from radpathseg_training.datasets.cases import Dataset
from radpathseg_training.datasets.decathlon import described
from radpathseg_training.datasets.plain import plain

LAYOUTS = (described, plain, papers.acdc, papers.synapse, papers.brats, papers.glas, papers.cocahis)


def open_dataset(root: Path) -> Dataset:
    if not root.exists():
        raise RadPathSegError(f"{root} does not exist. Check the path.")
    for layout in LAYOUTS if root.is_dir() else (papers.cocahis,):
        if (data := layout(root)) is not None:
            return data
    raise RadPathSegError(
        f"{root} holds no labelled data in a layout that we know. Put the images in images/ and "
        "label files of the same names in labels/, or give a Decathlon, nnU-Net v2, ACDC, "
        "Synapse, BraTS, GlaS or CoCaHis data set."
    )
