"""A data set, whatever its layout on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from radpathseg.alignment import shares_pixels
from radpathseg.channels import stacked
from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, visible
from radpathseg.formats.reading import ENDINGS, read_image, read_layers
from radpathseg.image import Image
from radpathseg.labels import Label, Region
from radpathseg.model.description import Channel
from radpathseg.resources import named_label
from radpathseg.segmentation import Segmentation


@dataclass(frozen=True)
class Case:
    name: str
    patient: str
    read: Callable[[], tuple[Image, Segmentation]]
    partial: bool = False
    """Only the structures that its label file lists were reviewed."""


@dataclass
class Dataset:
    layout: str
    cases: list[Case] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    channels: tuple[Channel, ...] = ()
    labels: tuple[Label, ...] = ()
    """Empty where the layout does not name them."""
    regions: tuple[Region, ...] = ()
    stored_as: Mapping[int, int] = field(default_factory=dict)
    """A label's value for each value in the files, where they differ."""
    ignored_value: int | None = None
    objects: bool = False
    """The files hold one value for each object of a single label."""
    microns_per_pixel: float | None = None
    held_out: tuple[str, ...] = ()
    """The patients that the owner keeps for testing. They are never trained on."""

    def add(
        self,
        name: str,
        patient: str,
        images: Sequence[Path],
        labels: Path,
        *,
        partial: bool = False,
    ) -> None:
        """Add a case, or a fault if one of its files is not there."""
        missing = [path.name for path in (*images, labels) if not path.exists()]
        if missing:
            self.faults.append(f"{name}: there is no {' and no '.join(missing)}.")
        else:
            self.cases.append(Case(name, patient, _reader(images, labels), partial))


def labels_named(names: Mapping[int, str]) -> tuple[Label, ...]:
    return tuple(named_label(value, name) for value, name in sorted(names.items()) if value)


def image_files(folder: Path) -> list[Path]:
    return [p for p in visible(folder) if p.is_file() and ending(p) in ENDINGS]


def folders_within(root: Path, depth: int = 3) -> Iterable[Path]:
    """The folder and those below it, without the owners' test splits."""
    yield root
    for child in visible(root) if depth else ():
        if child.is_dir() and not child.name.lower().startswith("test"):
            yield from folders_within(child, depth - 1)


def _reader(images: Sequence[Path], labels: Path) -> Callable[[], tuple[Image, Segmentation]]:
    return partial(_read, tuple(images), labels)


def _read(paths: Sequence[Path], labels: Path) -> tuple[Image, Segmentation]:
    images = [read_image(path) for path in paths]
    geometry = images[0].geometry
    for path, image in zip(paths, images, strict=True):
        if not shares_pixels(image.geometry, geometry):
            raise RadPathSegError(f"{path.name} is on another grid than {paths[0].name}.")
    layers = read_layers(labels, geometry)
    if not shares_pixels(layers[0].geometry, geometry):
        raise RadPathSegError(
            f"{labels.name} is on another grid than its image: {layers[0].geometry}, against "
            f"{geometry}, or in another place. Resample it to the image."
        )
    if len(layers) > 1:
        layers = [Segmentation.of([s for layer in layers for s in layer.segments()], geometry)]
    return stacked(images), layers[0]
