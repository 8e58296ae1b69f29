"""The dynamic regional attention of DRA-Net (Eqs. 9-14), as whole-tensor operations."""

from math import ceil, sqrt

import torch
from torch import Tensor, nn

from radpathseg.networks.config import DRANetConfig


def seed_points(height: int, width: int, regions: int) -> list[tuple[int, int]]:
    """The first centres: evenly spread rows, the outer ones filled first (2, 1, 2 for five)."""
    rows = min(ceil(sqrt(regions)), regions)
    outer_first = sorted(range(rows), key=lambda row: min(row, rows - 1 - row))
    counts = {row: regions // rows + (n < regions % rows) for n, row in enumerate(outer_first)}
    return [
        (int((row + 0.5) * height / rows), int((column + 0.5) * width / counts[row]))
        for row in range(rows)
        for column in range(counts[row])
    ]


@torch.no_grad()
def cluster(values: Tensor, config: DRANetConfig) -> Tensor:
    """Divide (batch, j, i) maps into regions; returns memberships as (batch, pixel, region).

    The local search is SLIC: a pixel joins the most similar centre (Eqs. 10-12) among those
    within s of it along both axes, or among all if none is that near. The global search
    compares values alone.
    """
    batch, height, width = values.shape
    s = sqrt(height * width / config.regions)
    rows, columns = (torch.arange(n, device=values.device) / s for n in (height, width))
    place = torch.cartesian_prod(rows, columns).expand(batch, -1, -1)
    points = torch.cat([values.reshape(batch, -1, 1) / config.compactness, place], dim=-1)
    centres = points[:, [j * width + i for j, i in seed_points(height, width, config.regions)]]
    names = torch.arange(config.regions, device=values.device)
    for _ in range(config.iterations):
        value, row, column = (
            (points[:, :, None, n] - centres[:, None, :, n]).square() for n in range(3)
        )
        distance = value
        if config.search == "local":
            distance = value + row + column
            beyond = torch.maximum(row, column) > 1
            distance = distance.masked_fill(beyond & ~beyond.all(-1, keepdim=True), torch.inf)
        members = (distance.argmin(dim=-1, keepdim=True) == names).to(points.dtype)
        counts = members.sum(dim=1)[..., None]
        centres = torch.where(counts > 0, members.mT @ points / counts.clamp(min=1), centres)
    return members


class DynamicRegionalAttention(nn.Module):
    """Maps (batch, j, i, channel) to a weight for each pixel: its region's mean, squashed."""

    def __init__(self, width: int, config: DRANetConfig) -> None:
        super().__init__()
        self.config = config
        self.reduce = nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        values = self.reduce(x)  # Eq. 9
        with torch.autocast(x.device.type, enabled=False):
            members = cluster(values[..., 0].float(), self.config)
            totals = members.mT @ values.float().flatten(1, 2)
            means = totals / members.sum(dim=1)[..., None].clamp(min=1)  # Eq. 13
            return (members @ means.sigmoid()).view_as(values).to(x.dtype)  # Eq. 14
