"""The end of DS-UNETR++'s decoder, which joins the input's detail at full resolution."""

from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radpathseg.geometry import Triple
from radpathseg.networks.layers import (
    Pointwise,
    ResidualUnit,
    Upsample,
    conv,
    conv_block,
    depth_to_space,
    overlapping,
)


class Detail(nn.Module):
    """As in the paper: convolve the input, concatenate the decoder's output, convolve twice."""

    def __init__(
        self, channels: int, decoded: int, width: int, stride: Triple, kernel: Triple
    ) -> None:
        super().__init__()
        self.from_image = conv_block(channels, width, kernel)
        self.from_decoder = Upsample(decoded, width, stride)
        self.join = ResidualUnit(2 * width, width, kernel, convs=2)

    def forward(self, image: Tensor, decoded: Tensor, head: Pointwise) -> Tensor:
        joined = torch.cat([self.from_decoder(decoded), self.from_image(image)], dim=1)
        return head(self.join(joined))


class LightDetail(nn.Module):
    """The same join with one pointwise layer, worked out on the decoder's grid.

    A pointwise layer over two concatenated linear maps is a sum of two linear maps, so the
    concatenation is never formed.
    """

    def __init__(self, channels: int, decoded: int, width: int, stride: Triple) -> None:
        super().__init__()
        self.stride = stride
        self.from_image = conv(
            channels, prod(stride) * width, overlapping(stride), stride, bias=False
        )
        self.from_decoder = nn.Linear(decoded, prod(stride) * width)

    def forward(self, image: Tensor, decoded: Tensor, head: Pointwise) -> Tensor:
        tokens = self.from_decoder(decoded.movedim(1, -1)) + self.from_image(image).movedim(1, -1)
        voxels = F.leaky_relu_(tokens).unflatten(-1, (-1, head.in_features))
        logits = F.linear(voxels, head.weight, head.bias)
        return depth_to_space(logits.flatten(-2), self.stride)
