"""Sizes and switches of the two networks. The defaults are the papers' sizes."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar, Literal

from radpathseg.geometry import Triple
from radpathseg.strict import Strict, require

PerStage = tuple[int, int, int, int]

MAX_WIDTH = 2048
MAX_DEPTH = 16


@dataclass(frozen=True)
class DSUNETRConfig(Strict):
    """DS-UNETR++. Triples are in (k, j, i) order.

    Level 0 is the grid of the dense branch's first stage, and each of `strides` leads one
    level down. Dense stage s works at level s and sparse stage s at level s + 1.
    """

    spatial_dims: ClassVar[int] = 3

    name: Literal["DS-UNETR++"] = "DS-UNETR++"
    widths: PerStage = (32, 64, 128, 256)
    stem_stride: Triple = (2, 4, 4)
    strides: tuple[Triple, Triple, Triple, Triple] = ((2, 2, 2),) * 4
    blocks: int = 3
    heads: int = 4
    projections: PerStage = (64, 64, 64, 32)
    """The m of Eq. 4: how many tokens the keys and values are projected onto."""
    unit_convs: PerStage = (2, 2, 2, 2)
    """Convolutions in a block's 3x3x3 unit, by level; level 4 follows level 3."""
    flat_levels: int = 0
    """This many of the finest levels use 1x3x3 kernels, for thick slices."""
    fusion_expansion: int = 2
    detail_width: int = 16
    dropout: float = 0.1

    # Departures that make the compact size quick; docs/networks.md gives the reasons.
    token_grid: Triple | None = None
    """Pool tokens to this grid before projecting them, which frees the input's size."""
    conv_levels: int = 0
    """This many of the finest levels leave attention out of their blocks."""
    dense_skips: bool = False
    """The decoder also takes the dense branch's features, and climbs to its grid."""
    light_detail: bool = False
    """One convolution on each side of the full-resolution join, and overlapping stems."""
    gate_start: float = 1.0

    # The paper's ablations (Table 9), and the choice between Eq. 4 and UNETR++'s scaling.
    dual_scale: bool = True
    gates: bool = True
    cross_attention: bool = True
    scaling: Literal["temperature", "sqrt"] = "temperature"

    def __post_init__(self) -> None:
        sizes = (*self.widths, *self.projections, self.detail_width, *(self.token_grid or ()))
        require(all(0 < n <= MAX_WIDTH for n in sizes), f"widths must be 1 to {MAX_WIDTH}")
        counts = (self.blocks, self.heads, self.fusion_expansion, *self.unit_convs)
        steps = (*self.stem_stride, *(n for stride in self.strides for n in stride))
        require(
            all(0 < n <= MAX_DEPTH for n in counts + steps),
            f"counts and strides must be 1 to {MAX_DEPTH}",
        )
        require(all(w % self.heads == 0 for w in self.widths), "heads must divide every width")

    def stride_at(self, level: int) -> Triple:
        """Input voxels per token at a level."""
        k, j, i = (prod(s) for s in zip(self.stem_stride, *self.strides[:level], strict=True))
        return k, j, i

    @property
    def size_step(self) -> Triple:
        """The input's size must be a multiple of this."""
        return self.stride_at(4)

    @property
    def fixed_size(self) -> bool:
        return self.token_grid is None


@dataclass(frozen=True)
class DRANetConfig(Strict):
    """DRA-Net. Stages are the paper's second to fifth."""

    spatial_dims: ClassVar[int] = 2
    size_step: ClassVar[Triple] = (1, 32, 32)
    fixed_size: ClassVar[bool] = False

    name: Literal["DRA-Net"] = "DRA-Net"
    widths: PerStage = (64, 128, 256, 512)
    blocks: PerStage = (2, 2, 2, 2)
    decoder_widths: tuple[int, ...] = (256, 128, 64, 32, 16)
    """With fewer than five, the last steps up are bilinear alone."""
    decoder_convs: int = 2
    norm: Literal["group", "batch"] = "group"
    shift_groups: int = 5
    ranking_reduction: int = 6
    restore_order: bool = False
    """Put the channels back in place after each shift, which the paper does not."""
    regions: int = 5
    """The k of the clustering."""
    compactness: float = 1.0
    """The m of Eq. 12."""
    iterations: int = 3

    # The paper's ablations (Tables 4, 5 and 7).
    shift_mlp: bool = True
    regional_attention: bool = True
    search: Literal["local", "global"] = "local"

    def __post_init__(self) -> None:
        sizes = (*self.widths, *self.decoder_widths)
        require(all(0 < n <= MAX_WIDTH for n in sizes), f"widths must be 1 to {MAX_WIDTH}")
        counts = (*self.blocks, self.decoder_convs, self.shift_groups, self.ranking_reduction)
        require(
            all(0 < n <= MAX_DEPTH for n in (*counts, self.iterations)),
            f"counts must be 1 to {MAX_DEPTH}",
        )
        require(0 < self.regions <= 64, "regions must be 1 to 64")
        require(0 < len(self.decoder_widths) <= 5, "the decoder has one to five stages")
        require(self.compactness > 0, "compactness must be above 0")


NetworkConfig = DSUNETRConfig | DRANetConfig
