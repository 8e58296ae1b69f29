"""The ordered shift MLP of DRA-Net (Eqs. 1-8). Tensors here are (batch, j, i, channel)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radpathseg.networks.config import DRANetConfig


def shift_groups(x: Tensor, groups: int, dim: int) -> Tensor:
    """Eqs. 3 and 7: move channel group g by g - groups // 2 pixels along `dim`, filling with 0."""
    reach, size = groups // 2, x.shape[dim]
    padding = (0, 0) * (x.ndim - 1 - dim) + (reach, reach)
    parts = F.pad(x, padding).tensor_split(groups, dim=-1)
    return torch.cat([p.narrow(dim, 2 * reach - g, size) for g, p in enumerate(parts)], dim=-1)


class OrderedShift(nn.Module):
    """Rank the channels (Eqs. 1, 5), sort them (Eqs. 2, 6), and shift them in groups.

    Sorting has no gradient, so each channel is also weighted by its score: without that
    the ranking would never learn.
    """

    def __init__(self, width: int, dim: int, config: DRANetConfig) -> None:
        super().__init__()
        self.dim = dim
        self.groups = config.shift_groups
        self.restore_order = config.restore_order
        hidden = max(width // config.ranking_reduction, 1)
        self.rank = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, x: Tensor) -> Tensor:
        # Rounded scores would tie, and ties sort differently from one device to the next.
        with torch.autocast(x.device.type, enabled=False):
            pooled = x.mean(dim=(1, 2), dtype=torch.float32), x.amax(dim=(1, 2)).float()
            score = (self.rank(pooled[0]) + self.rank(pooled[1]))[:, None, None]
        order = score.argsort(dim=-1, descending=True, stable=True)
        x = (x * (2 * score.sigmoid()).to(x.dtype)).gather(-1, order.expand_as(x))
        x = shift_groups(x, self.groups, self.dim)
        return x.gather(-1, order.argsort(dim=-1).expand_as(x)) if self.restore_order else x


class OrderedShiftMLP(nn.Module):
    """Shift along the height, mix, then shift along the width and mix again (Fig. 3)."""

    def __init__(self, width: int, config: DRANetConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.shift_height = OrderedShift(width, 1, config)
        self.first = nn.Linear(width, width)
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.shift_width = OrderedShift(width, 2, config)
        self.second = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        t = self.first(self.shift_height(self.norm(x)))
        t = F.gelu(self.depthwise(t.movedim(-1, 1))).movedim(1, -1)  # Eq. 4
        return self.second(self.shift_width(t))  # Eq. 8
