"""Everything that decides a training run. A recipe is a part of this, written as TOML."""

from dataclasses import dataclass
from typing import Literal

from radpathseg.model.description import Description
from radpathseg.strict import Strict, require

PLAN_VERSION = 1

Chance = tuple[float, float, float]
"""How often a change is made, and the lowest and highest amount."""
NEVER: Chance = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Augmentation(Strict):
    """docs/training.md gives each amount's unit. Mirroring follows the model's `mirror_axes`."""

    rotation: Chance = NEVER
    tilt: Chance = NEVER
    scale: Chance = NEVER
    stretch: Chance = NEVER
    elastic: Chance = NEVER
    slab: Chance = NEVER
    transplant: Chance = NEVER
    lesion_contrast: Chance = NEVER
    label_contrast: Chance = NEVER
    faded_channel: Chance = NEVER
    contrast_agent: Chance = NEVER
    bias_field: Chance = NEVER
    stain: Chance = NEVER
    noise: Chance = NEVER
    blur: Chance = NEVER
    sharpen: Chance = NEVER
    brightness: Chance = NEVER
    offset: Chance = NEVER
    contrast: Chance = NEVER
    low_resolution: Chance = NEVER
    thick_slices: Chance = NEVER
    gamma: Chance = NEVER
    inverted_gamma: Chance = NEVER
    nearest: float = 0.0
    """The share of patches whose image is cut as its labels are, so no edge blurs or shifts."""

    def __post_init__(self) -> None:
        require(0 <= self.nearest <= 1, "nearest must be 0 to 1")
        chances = {name: value for name, value in vars(self).items() if name != "nearest"}
        for name, (chance, low, high) in chances.items():
            require(0 <= chance <= 1 and low <= high, f"{name} must be [chance, low, high]")


@dataclass(frozen=True)
class Schedule(Strict):
    minutes: float | None = None
    steps: int | None = None
    """The run ends at whichever of the two comes first."""
    batch: int = 2
    """Patches in each step, on each process."""
    optimiser: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    rate: float = 3e-3
    final_rate: float = 0.0
    weight_decay: float = 0.1
    warm_up: float = 0.02
    decay: Literal["linear", "polynomial", "cosine"] = "linear"
    clip: float = 2.0
    encoder_rate: float = 1.0
    """The share of the rate that a pretrained encoder gets."""
    frozen_norm: float = 0.0
    """For this last share of the run, batch normalisation uses its running statistics."""
    foreground: float = 0.7
    """The share of patches that are placed on a label."""
    balance: float = 0.0
    """Above 0, cases with an unusual mix of labels are drawn more often; at 1, in proportion."""
    pooled_dice: bool = True
    loss_stride: int = 1
    """The 3D loss is taken on every nth row. Neighbouring rows teach much the same."""
    mixed_precision: bool = True
    pretrained: Literal["", "imagenet"] = ""
    seed: int = 42

    def __post_init__(self) -> None:
        require(self.minutes or self.steps, "give minutes or steps")
        amounts = (
            self.minutes or 1,
            self.steps or 1,
            self.batch,
            self.rate,
            self.clip,
            self.loss_stride,
        )
        require(min(amounts) > 0, "minutes, steps, batch, rate, clip and stride must be above 0")
        shares = (self.warm_up, self.frozen_norm, self.foreground, self.encoder_rate)
        require(all(0 <= s <= 1 for s in shares), "shares must be 0 to 1")
        require(0 <= self.balance <= 4, "balance must be 0 to 4")
        require(min(self.seed, self.weight_decay, self.final_rate) >= 0, "a number is negative")


@dataclass(frozen=True)
class Split(Strict):
    validation: float = 0.15
    """The share of patients that are held out."""
    fold: int | None = None
    folds: int = 5
    held_out: tuple[str, ...] = ()
    """Patients to hold out by name, in place of a share or a fold."""

    def __post_init__(self) -> None:
        require(0 <= self.validation < 1, "validation must be at least 0 and below 1")
        require(
            self.folds > 1 and 0 <= (self.fold or 0) < self.folds, "fold must be 0 to folds - 1"
        )


@dataclass(frozen=True)
class Plan(Strict):
    model: Description
    schedule: Schedule
    augmentation: Augmentation = Augmentation()
    split: Split = Split()
    weight_bits: Literal[8, 16] = 16
    start_from: str = ""
    """The model that is fine-tuned."""
    numbered_objects: bool = False
    """The label files give each object a value of its own."""
    format_version: int = PLAN_VERSION
