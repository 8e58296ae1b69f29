"""Writing files whole or not at all, and naming cases after their files."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radpathseg.errors import RadPathSegError

PARTIAL_PREFIX = ".partial-"
DOUBLE_ENDINGS = (".seg.nrrd", ".nii.gz", ".sr.dcm", ".ome.tiff", ".ome.tif")


def ending(path: Path) -> str:
    """The file's ending in lower case, such as ".nii.gz"."""
    name = path.name.lower()
    return next((e for e in DOUBLE_ENDINGS if name.endswith(e)), path.suffix.lower())


def stem(path: Path) -> str:
    return path.name if path.is_dir() else path.name[: len(path.name) - len(ending(path))]


def visible(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without those that operating systems leave there."""
    litter = ("thumbs.db", "desktop.ini", "__macosx")
    entries = (p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in litter)
    return sorted(entries, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(12), p.name))


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise RadPathSegError(f"{path} exists already. Choose another name, or remove it first.")


@contextmanager
def whole_file(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a place to write a file or folder, which takes the name `path` only on success."""
    if not replace:
        refuse_existing(path)
    folder = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=path.parent))
        draft = folder / ("draft" + ending(path))
        yield draft
        if draft.is_file():
            with draft.open("ab", buffering=0) as file:
                # NRRD's writers report no error when the disk fills at the end. One more byte does.
                file.truncate(file.tell() + file.write(b"0") - 1)
                os.fsync(file.fileno())
        if not replace:
            refuse_existing(path)
        draft.replace(path)
    except OSError as error:
        raise RadPathSegError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Choose a folder that you may write to, on a disk with free space."
        ) from None
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


def write_text(path: Path, text: str, *, replace: bool = False) -> None:
    with whole_file(path, replace=replace) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed process left in a folder that no other process is writing to."""
    for draft in folder.glob(PARTIAL_PREFIX + "*"):
        shutil.rmtree(draft, ignore_errors=True)
