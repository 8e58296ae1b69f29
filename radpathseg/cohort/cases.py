"""Finds the cases below a folder, and their ground truth."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from radpathseg.channels import channel_order, without_sequence
from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, stem, visible
from radpathseg.formats.reading import ENDINGS, SLIDE_ENDINGS, is_dicom
from radpathseg.model.description import Description
from radpathseg.pairing import case_key, is_label_name

RECORDS_FOLDER = "records"
LABEL_FOLDERS = ("label", "labels", "labelstr", "labelsts", "masks", "truth")
MAX_DEPTH = 6


@dataclass(frozen=True)
class Case:
    name: str
    """Unique, and fit to be a file's name."""
    paths: tuple[Path, ...]


def find_cases(root: Path, model: Description) -> list[Case]:
    """Image files, DICOM folders, and sets of files that are one case's channels.

    Label files and earlier results are left out.
    """
    if not root.is_dir():
        raise RadPathSegError(f"{root} is not a folder. Check the path.")
    cases = [
        case for folder in _folders(root, skip=LABEL_FOLDERS) for case in _cases_in(folder, model)
    ]
    if len(model.channels) > 1:
        cases = _studies(cases, root)
    if not cases:
        raise RadPathSegError(
            f"{root} holds no images. Choose a folder of image files or DICOM series."
        )
    for longer in (lambda c: "_".join([*c.paths[0].parent.relative_to(root).parts, c.name]),
                   lambda c: c.name + ending(c.paths[0]).replace(".", "_")):  # fmt: skip
        counts = Counter(case.name.casefold() for case in cases)
        cases = [replace(c, name=longer(c)) if counts[c.name.casefold()] > 1 else c for c in cases]
    return cases


def find_truth(root: Path, cases: list[Case]) -> dict[str, list[Path]]:
    """For each case's name, the label files that go by it."""
    if not root.is_dir():
        raise RadPathSegError(f"{root} is not a folder. Check the path of the ground truth.")
    inputs = {path.resolve() for case in cases for path in case.paths}
    files = defaultdict(list)
    for folder in _folders(root):
        for path in visible(folder):
            if ending(path) in (*ENDINGS, ".dcm") and path.resolve() not in inputs:
                files[case_key(stem(path))].append(path)
                nested = "_".join([*folder.relative_to(root).parts, stem(path)])
                files[case_key(nested)] += [path] * (folder != root)
                if case_key("x_" + stem(path)) == "x":  # Named only "seg" or "label".
                    files[case_key(folder.name)] += [path] * (folder.parent != root)
    return {case.name: files[case_key(case.name)] for case in cases}


def _folders(root: Path, depth: int = MAX_DEPTH, skip: tuple[str, ...] = ()) -> Iterator[Path]:
    yield root
    for child in visible(root) if depth else ():
        if (
            child.is_dir()
            and child.name.lower() not in skip
            and not (child / RECORDS_FOLDER).is_dir()
        ):
            yield from _folders(child, depth - 1, skip)


def _cases_in(folder: Path, model: Description) -> list[Case]:
    files = [path for path in visible(folder) if path.is_file()]
    known = (*ENDINGS, *SLIDE_ENDINGS)
    others = (path for path in files if ending(path) not in known and path.name != "DICOMDIR")
    if any(map(is_dicom, others)):
        return [Case(folder.resolve().name, (folder,))]
    groups = defaultdict(list)
    for path in files:
        name = stem(path)
        if (
            ending(path) in known
            and ending(path) != ".seg.nrrd"
            and not (is_label_name(name) or is_label_name("_" + name))
        ):
            if len(model.channels) > 1:
                name = without_sequence(re.sub(r"_\d{4}$", "", name)) or folder.name
            else:
                name = name.removesuffix("_0000")
            groups[name, ending(path)].append(path)
    cases = []
    for (name, _), paths in groups.items():
        order = (
            channel_order([stem(path) for path in paths], model.channels)
            if len(paths) > 1
            else None
        )
        cases.append(Case(name, tuple(paths[n] for n in order or range(len(paths)))))
    return cases


def _studies(cases: list[Case], root: Path) -> list[Case]:
    """For a model of several channels, sibling DICOM folders are the series of one study."""
    siblings = Counter(case.paths[0].parent for case in cases if case.paths[0].is_dir())
    found: dict[Case, None] = {}
    for case in cases:
        study = case.paths[0].parent
        joins = case.paths[0].is_dir() and siblings[study] > 1 and root in study.parents
        found[Case(study.name, (study,)) if joins else case] = None
    return list(found)
