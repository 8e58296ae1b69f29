"""DS-UNETR++ (Scientific Reports, 2025, doi:10.1038/s41598-025-90339-y), Fig. 2."""

from torch import Tensor, nn

from radpathseg.geometry import Triple
from radpathseg.networks.config import DSUNETRConfig
from radpathseg.networks.detail import Detail, LightDetail
from radpathseg.networks.fusion import GDSCAM, ConvFusion
from radpathseg.networks.layers import Pointwise, ResidualUnit, Upsample, conv_block, overlapping
from radpathseg.networks.paired_attention import GSWPABlock, PairedAttention

STAGES = 4
SUPERVISED_STAGES = 2
BACKGROUND_HEAD_START = 3.0
"""The background logit's first bias: most of any patch is background."""


class DSUNETR(nn.Module):
    """Maps (batch, channels, k, j, i) to a logit for each class, background first.

    In training it returns a list: the full-resolution logits, then two coarser ones for
    deep supervision.
    """

    def __init__(
        self, config: DSUNETRConfig, channels: int, classes: int, patch_kji: Triple
    ) -> None:
        super().__init__()
        self.config = config
        self.patch_kji = patch_kji
        widths = config.widths
        self.dense = self._branch(channels, first_level=0)
        self.sparse = self._branch(channels, first_level=1) if config.dual_scale else None
        crossed = config.dual_scale and config.cross_attention
        self.cross_attention = GDSCAM(widths[-1], config) if crossed else None
        self.fusions = nn.ModuleList(
            ConvFusion(width, config.strides[stage], self._kernel(stage + 1), config)
            for stage, width in enumerate(widths)
        )

        self.levels = range(STAGES - 1, -1 if config.dense_skips else 0, -1)
        self.upsamples, self.laterals, self.decoder = (nn.ModuleList() for _ in range(3))
        decoded = [widths[-1]]
        for level in self.levels:
            width = widths[level if config.dense_skips else level - 1]
            self.upsamples.append(Upsample(decoded[-1], width, config.strides[level]))
            if config.dense_skips and level:
                self.laterals.append(Pointwise(widths[level - 1], width))
            self.decoder.append(self._blocks(width, level, config.projections[0]))
            decoded.append(width)

        stride, detail = config.stride_at(self.levels[-1]), config.detail_width
        self.detail = (
            LightDetail(channels, decoded[-1], detail, stride)
            if config.light_detail
            else Detail(channels, decoded[-1], detail, stride, self._kernel(0))
        )
        heads = [Pointwise(w, classes) for w in (detail, *decoded[::-1][:SUPERVISED_STAGES])]
        for head in heads:
            head.bias.data[0] = BACKGROUND_HEAD_START
        self.heads = nn.ModuleList(heads)

    def forward(self, image: Tensor) -> Tensor | list[Tensor]:
        dense_features, fused = self._encode(image)
        x = fused[-1]
        decoded = []
        for n, level in enumerate(self.levels):
            x = self.upsamples[n](x)
            if not self.config.dense_skips:
                x = x + fused[level - 1]
            else:
                x = x + dense_features[level]
                if level:
                    x = x + self.laterals[n](fused[level - 1])
            x = self.decoder[n](x)
            decoded.append(x)
        logits = self.detail(image, x, self.heads[0])
        if not self.training:
            return logits
        return [logits, *(h(y) for h, y in zip(self.heads[1:], decoded[::-1], strict=False))]

    def _encode(self, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The dense branch's features and the fused features, for each stage."""
        dense = sparse = image
        dense_features, fused = [], []
        for stage in range(STAGES):
            dense = self.dense[stage](dense)
            if self.sparse is not None:
                sparse = self.sparse[stage](sparse)
            if stage == STAGES - 1 and self.cross_attention is not None:
                dense, sparse = self.cross_attention(dense, sparse)
            dense_features.append(dense)
            fused.append(self.fusions[stage](dense, None if self.sparse is None else sparse))
        return dense_features, fused

    def _branch(self, channels: int, first_level: int) -> nn.ModuleList:
        """The patch partition and four stages, each a downsampling and G-SWPA blocks."""
        config = self.config
        stages = nn.ModuleList()
        for stage, width in enumerate(config.widths):
            level = first_level + stage
            stride = config.strides[level - 1] if stage else config.stride_at(level)
            kernel = overlapping(stride) if config.light_detail and not level else stride
            down = conv_block(channels, width, kernel, stride, activate=config.light_detail)
            stages.append(
                nn.Sequential(down, self._blocks(width, level, config.projections[stage]))
            )
            channels = width
        return stages

    def _blocks(self, width: int, level: int, projection: int) -> nn.Sequential:
        config = self.config
        k, j, i = (n // s for n, s in zip(self.patch_kji, config.stride_at(level), strict=True))
        if config.token_grid is not None:
            k, j, i = map(min, (k, j, i), config.token_grid)
        blocks = nn.Sequential()
        for _ in range(config.blocks):
            attends = level >= config.conv_levels
            attention = PairedAttention(width, (k, j, i), projection, config) if attends else None
            convs = config.unit_convs[min(level, STAGES - 1)]
            unit = ResidualUnit(width, width, self._kernel(level), convs)
            blocks.append(GSWPABlock(attention, unit, width, config.dropout))
        return blocks

    def _kernel(self, level: int) -> Triple:
        return (1, 3, 3) if level < self.config.flat_levels else (3, 3, 3)
