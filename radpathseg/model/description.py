"""The content of `model.json`. docs/models.md describes the format."""

from dataclasses import dataclass, field
from math import prod
from typing import Literal

from radpathseg.geometry import Spacing, Triple
from radpathseg.labels import Label, Region
from radpathseg.networks.config import NetworkConfig
from radpathseg.strict import Strict, require

FORMAT_VERSION = 1
MAX_LABELS = 254
MAX_CHANNELS = 32
MAX_PATCH_VOXELS = 2**25


@dataclass(frozen=True)
class Channel(Strict):
    name: str
    modality: Literal["CT", "MR", "RGB", "other"] = "other"
    """An RGB input fills three of the network's channels."""


@dataclass(frozen=True)
class Preprocessing(Strict):
    spacing_mm_kji: Spacing
    patch_kji: Triple
    normalisation: Literal["window", "zscore", "nonzero", "rgb"]
    window: tuple[float, float] | None = None
    orientation: Literal["anatomical", "acquired"] = "anatomical"
    """Anatomical: i, j and k run right, forward and up. Acquired: k runs across the slices."""
    assumed_pixel_mm: float | None = None
    """For pictures with no scale. A 2D model without it counts its spacing in pixels."""
    resize: bool = False
    """Stretch every image to the patch, whatever its spacing."""
    max_nonzero_ml: float | None = None
    """For a model of skull-stripped scans: one with more non-zero volume is refused."""
    remove_shading: bool = False
    """With nonzero normalisation: even out the coil's slow changes of brightness first."""
    mirror_axes: tuple[Literal[0, 1, 2], ...] = ()
    """The array axes along which a mirrored image has the same labels."""

    def __post_init__(self) -> None:
        sizes = (*self.spacing_mm_kji, self.assumed_pixel_mm or 1)
        require(all(1e-6 < s < 1e3 for s in sizes), "spacings must be above 0 and below 1000")
        require(
            min(self.patch_kji) > 0 and prod(self.patch_kji) <= MAX_PATCH_VOXELS,
            f"the patch must hold 1 to {MAX_PATCH_VOXELS} voxels",
        )
        require(len(set(self.mirror_axes)) == len(self.mirror_axes), "a mirror axis is repeated")
        require(
            self.normalisation == "nonzero" or not self.remove_shading,
            "remove_shading goes with nonzero normalisation",
        )
        if self.normalisation == "window":
            require(self.window and self.window[0] < self.window[1], "window must be [low, high]")


@dataclass(frozen=True)
class Cleaning(Strict):
    """A rule for the connected pieces of some labels, taken together."""

    values: tuple[int, ...]
    min_share: float = 0.0
    """Drop pieces below this share of the largest; 1 keeps the largest alone."""
    min_size: float = 0.0
    """Drop pieces below this many voxels of the model's spacing."""
    min_confidence: float = 0.0
    """Drop pieces whose mean probability is lower."""
    fill_holes: bool = False
    becomes: int = 0
    """The label that a dropped piece gets."""


@dataclass(frozen=True)
class Postprocessing(Strict):
    cleaning: tuple[Cleaning, ...] = ()
    object_rim: float | None = None
    """The network has a last output for each object without a rim of this many pixels.
    Touching objects are parted between these cores."""

    def __post_init__(self) -> None:
        require(self.object_rim is None or 0 < self.object_rim < 100, "object_rim must be 0 to 100")


@dataclass(frozen=True)
class Effort(Strict):
    """How much work one quality setting spends where the first pass found something."""

    overlap: float = 0.25
    mirrorings: int = 1
    """How many mirrored copies are averaged, the plain one included."""
    aimed: float = 0.0
    """Above 0, a volume gets only this share of the tiles, placed where the doubt is greatest."""

    def __post_init__(self) -> None:
        require(0 <= self.aimed <= 1, "aimed must be 0 to 1")
        require(0 <= self.overlap <= 0.75, "overlap must be 0 to 0.75")
        require(1 <= self.mirrorings <= 8, "mirrorings must be 1 to 8")


@dataclass(frozen=True)
class Inference(Strict):
    fast: Effort = Effort()
    best: Effort = Effort(0.5, 8)
    tile_kji: Triple | None = None
    """The largest tile, for a network that does as well on tiles larger than its patch."""
    unsearched_kji: Triple = (0, 0, 0)
    """A rim of this many voxels, which the first pass may leave out because nothing lies
    only there. The second pass still follows a structure into it."""
    scout_slices: int = 0
    """For one structure that runs through most slices: look for it in this many first."""

    def __post_init__(self) -> None:
        require(min(self.unsearched_kji) >= 0, "unsearched_kji cannot be negative")


@dataclass(frozen=True)
class Score(Strict):
    name: str
    dice: float
    hd95: float | None
    unit: str
    cases: int
    misses: int


@dataclass(frozen=True)
class Evaluation(Strict):
    data: str
    cases: int
    scores: tuple[Score, ...]


@dataclass(frozen=True)
class Card(Strict):
    summary: str = ""
    training_data: str = ""
    credit: str = ""
    terms: str = ""
    command: str = ""
    training_run: str = ""
    evaluations: tuple[Evaluation, ...] = ()
    limits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Description(Strict):
    id: str
    network: NetworkConfig = field(metadata={"discriminator": "name"})
    channels: tuple[Channel, ...]
    labels: tuple[Label, ...]
    preprocessing: Preprocessing
    regions: tuple[Region, ...] = ()
    postprocessing: Postprocessing = Postprocessing()
    inference: Inference = Inference()
    card: Card = Card()
    weights_sha256: str = ""
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        values = {label.value for label in self.labels}
        require(0 < len(self.labels) <= MAX_LABELS, f"a model has 1 to {MAX_LABELS} labels")
        require(len(values) == len(self.labels), "two labels have the same value")
        require(0 < len(self.channels) <= MAX_CHANNELS, f"a model has 1 to {MAX_CHANNELS} channels")
        rules = self.postprocessing.cleaning
        groups = [r.values for r in self.regions] + [r.values for r in rules]
        groups += [(r.becomes,) for r in rules if r.becomes]
        require(all(g and set(g) <= values for g in groups), "a region or rule names no label")
        step = self.network.size_step
        for size in (self.preprocessing.patch_kji, self.tile_kji):
            require(
                all(n > 0 and n % s == 0 for n, s in zip(size, step, strict=True))
                and prod(size) <= MAX_PATCH_VOXELS,
                f"patch and tile must be multiples of {list(step)}, "
                f"within {MAX_PATCH_VOXELS} voxels",
            )
        scouts = self.inference.scout_slices
        require(
            not scouts
            or (
                0 < scouts <= self.tile_kji[0]
                and scouts % step[0] == 0
                and not self.network.fixed_size
            ),
            f"scout_slices must be a multiple of {step[0]} within a tile that is not fixed",
        )
        require(not self.is_2d or self.tile_kji[0] == 1, "a 2D network's patch has one slice")
        require(self.is_2d or not self.finds_objects, "object_rim is for 2D networks")
        require(not (self.network.fixed_size and self.inference.tile_kji), "the tile is fixed")
        require(
            (self.preprocessing.normalisation == "rgb")
            == ([c.modality for c in self.channels] == ["RGB"]),
            "rgb normalisation goes with a single RGB channel",
        )

    @property
    def is_2d(self) -> bool:
        return self.network.spatial_dims == 2

    @property
    def finds_objects(self) -> bool:
        return self.postprocessing.object_rim is not None

    @property
    def takes_ct(self) -> bool:
        return self.channels[0].modality == "CT"

    @property
    def tile_kji(self) -> Triple:
        return self.inference.tile_kji or self.preprocessing.patch_kji

    @property
    def input_count(self) -> int:
        return 3 if self.preprocessing.normalisation == "rgb" else len(self.channels)

    @property
    def output_count(self) -> int:
        """DS-UNETR++ has an output for the background, and DRA-Net may have one for cores."""
        return len(self.labels) + (self.finds_objects if self.is_2d else 1)

    def classes(self, values: tuple[int, ...]) -> list[int]:
        """The labels' places among the probabilities, where the background comes first."""
        return [n for n, label in enumerate(self.labels, start=1) if label.value in values]
