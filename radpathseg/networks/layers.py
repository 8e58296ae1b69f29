"""Small 3D layers. Feature maps are (batch, channel, k, j, i), stored channels-last."""

from math import prod

import torch
from torch import Tensor, nn

from radpathseg.geometry import Triple

HAS_ONEDNN = torch.backends.mkldnn.is_available()


class Pointwise(nn.Linear):
    """A 1x1x1 convolution. `nn.Conv3d` can hang in its bfloat16 backward pass on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class Conv(nn.Conv3d):
    """On a CPU, `nn.Conv3d` gives wrong bfloat16 gradients for an input that has fewer slices
    than its kernel. Such an input is padded here first.

    It also gives a single small float32 input to a slow kernel, so inference calls oneDNN itself.
    """

    def forward(self, input: Tensor) -> Tensor:
        k, j, i = map(int, self.padding)
        if self.training and input.shape[2] < self.kernel_size[0]:
            padded = nn.functional.pad(input, (0, 0, 0, 0, k, k))
            return nn.functional.conv3d(padded, self.weight, self.bias, self.stride, (0, j, i))
        plain = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if HAS_ONEDNN and input.is_cpu and plain and not self.training:
            return torch.mkldnn_convolution(
                input, self.weight, self.bias, (k, j, i), self.stride, self.dilation, 1
            )
        return super().forward(input)


class Upsample(nn.Module):
    """A transposed convolution whose kernel equals its stride.

    Written as a linear map and a depth-to-space, because `nn.ConvTranspose3d` gives wrong
    bfloat16 gradients on a CPU.
    """

    def __init__(self, channels_in: int, channels_out: int, stride: Triple) -> None:
        super().__init__()
        self.stride = stride
        self.linear = nn.Linear(channels_in, prod(stride) * channels_out, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return depth_to_space(self.linear(x.movedim(1, -1)), self.stride)


def depth_to_space(tokens: Tensor, stride: Triple) -> Tensor:
    """Spread (batch, k, j, i, prod(stride) x channel) tokens into a finer feature map."""
    batch, depth, height, width, _ = tokens.shape
    k, j, i = stride
    x = tokens.view(batch, depth, height, width, k, j, -1).permute(0, 1, 4, 2, 5, 3, 6)
    return x.reshape(batch, depth * k, height * j, width * i, -1).movedim(-1, 1)


def overlapping(stride: Triple) -> Triple:
    """A kernel that reaches one voxel past its stride on each side."""
    k, j, i = (n + 2 if n > 1 else 1 for n in stride)
    return k, j, i


def conv(
    channels_in: int, channels_out: int, kernel: Triple, stride: Triple, *, bias: bool
) -> nn.Conv3d:
    """A convolution padded so that the size shrinks by `stride` exactly."""
    k, j, i = ((size - step + 1) // 2 for size, step in zip(kernel, stride, strict=True))
    return Conv(channels_in, channels_out, kernel, stride, (k, j, i), bias=bias)


def conv_block(
    channels_in: int,
    channels_out: int,
    kernel: Triple,
    stride: Triple = (1, 1, 1),
    *,
    activate: bool = True,
) -> nn.Sequential:
    """Convolution, batch normalisation and leaky ReLU."""
    block = nn.Sequential(
        conv(channels_in, channels_out, kernel, stride, bias=False),
        nn.BatchNorm3d(channels_out, momentum=0.04),
    )
    return block.append(nn.LeakyReLU(inplace=True)) if activate else block


class ResidualUnit(nn.Module):
    """UNETR++'s residual unit: convolutions with a shortcut around them."""

    def __init__(self, channels_in: int, channels_out: int, kernel: Triple, convs: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            *(
                conv_block(
                    channels_out if n else channels_in, channels_out, kernel, activate=n < convs - 1
                )
                for n in range(convs)
            )
        )
        same = channels_in == channels_out
        self.shortcut = nn.Identity() if same else Pointwise(channels_in, channels_out)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.leaky_relu_(self.convs(x) + self.shortcut(x))
