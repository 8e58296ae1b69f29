"""DRA-Net (Scientific Reports, 2024), Figs. 1 and 2."""

from math import gcd

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radpathseg.networks.config import DRANetConfig
from radpathseg.networks.regional_attention import DynamicRegionalAttention
from radpathseg.networks.shift_mlp import OrderedShiftMLP


def normed_conv(
    channels_in: int, channels_out: int, config: DRANetConfig, kernel: int = 3, stride: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(channels_in, channels_out, kernel, stride, kernel // 2, bias=False)
    if config.norm == "batch":
        return nn.Sequential(conv, nn.BatchNorm2d(channels_out, momentum=0.04))
    return nn.Sequential(conv, nn.GroupNorm(gcd(channels_out, 8), channels_out))


class BasicBlock(nn.Module):
    """ResNet's basic block (Fig. 2b)."""

    def __init__(self, channels_in: int, width: int, stride: int, config: DRANetConfig) -> None:
        super().__init__()
        self.first = normed_conv(channels_in, width, config, stride=stride)
        self.second = normed_conv(width, width, config)
        same = channels_in == width and stride == 1
        self.shortcut = (
            nn.Identity() if same else normed_conv(channels_in, width, config, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(self.second(F.relu_(self.first(x))) + self.shortcut(x))


class RegionalMixer(nn.Module):
    """Eq. 15, with a shortcut: regional attention weights the ordered shift MLP's output."""

    def __init__(self, width: int, config: DRANetConfig) -> None:
        super().__init__()
        self.mlp = OrderedShiftMLP(width, config) if config.shift_mlp else None
        attends = config.regional_attention
        self.attention = DynamicRegionalAttention(width, config) if attends else None
        # Starts near the identity, so that a pretrained encoder keeps working.
        self.scale = nn.Parameter(torch.full((width,), 0.05))

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.movedim(1, -1)
        update = pixels if self.mlp is None else self.mlp(pixels)
        if self.attention is not None:
            update = update * self.attention(pixels)
        return x + (update * self.scale.to(update.dtype)).movedim(-1, 1)


class DRANet(nn.Module):
    """Maps (batch, channels, 1, j, i) to one logit map for each output, to be read by sigmoid.

    The axis of length one lets pictures and volumes share a pipeline.
    """

    def __init__(self, config: DRANetConfig, channels: int, outputs: int) -> None:
        super().__init__()
        width = config.widths[0]
        self.stem = normed_conv(channels, width, config, 7, 2).append(nn.ReLU(inplace=True))
        self.encoder, self.mixers, self.decoder = (nn.ModuleList() for _ in range(3))
        mixes = config.shift_mlp or config.regional_attention
        for stage, (stage_width, count) in enumerate(
            zip(config.widths, config.blocks, strict=True)
        ):
            blocks = nn.Sequential(BasicBlock(width, stage_width, 2 if stage else 1, config))
            width = stage_width
            blocks.extend(BasicBlock(width, width, 1, config) for _ in range(count - 1))
            self.encoder.append(blocks)
            self.mixers.append(RegionalMixer(width, config) if mixes else nn.Identity())

        skips = (*config.widths[-2::-1], config.widths[0], 0)
        for stage_width, skip in zip(config.decoder_widths, skips, strict=False):
            convs = nn.Sequential()
            width += skip
            for _ in range(config.decoder_convs):
                convs.append(normed_conv(width, stage_width, config).append(nn.ReLU(inplace=True)))
                width = stage_width
            self.decoder.append(convs)
        self.heads = nn.ModuleList([nn.Linear(width, outputs)])

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image[:, :, 0].contiguous(memory_format=torch.channels_last))
        skips = [x]
        x = F.max_pool2d(x, 3, 2, 1)
        for blocks, mixer in zip(self.encoder, self.mixers, strict=True):
            x = mixer(blocks(x))
            skips.append(x)
        skips.pop()
        for convs in self.decoder:  # Fig. 2c
            x = F.interpolate(x, scale_factor=2, mode="bilinear")
            x = convs(torch.cat([x, skips.pop()], dim=1) if skips else x)
        logits = self.heads[0](x.movedim(1, -1)).movedim(-1, 1)
        if logits.shape[2:] != image.shape[3:]:
            logits = F.interpolate(logits.float().contiguous(), image.shape[3:], mode="bilinear")
        return logits[:, :, None]
