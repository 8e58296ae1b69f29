"""G-SWPA: the gated shared-weight paired attention block of DS-UNETR++ (Eqs. 1-7)."""

from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radpathseg.geometry import Triple
from radpathseg.networks.config import DSUNETRConfig
from radpathseg.networks.layers import Pointwise, ResidualUnit

POSITION_SCALE = 0.05
"""Slows the position table's learning; at full rate it memorises the training patches."""


def gate(config: DSUNETRConfig) -> nn.Parameter | float:
    """A learned multiplier, or a plain 1 where the gates are ablated."""
    return nn.Parameter(torch.tensor(config.gate_start)) if config.gates else 1.0


class PairedAttention(nn.Module):
    """Spatial and channel attention that share their queries and keys (Eqs. 1-6).

    `grid` is the grid of the position table and the token projection. Where the feature
    map has another size, the table is interpolated to it and its tokens are pooled.
    """

    def __init__(self, width: int, grid: Triple, projection: int, config: DSUNETRConfig) -> None:
        super().__init__()
        self.grid = grid
        self.heads = config.heads
        self.position = nn.Parameter(torch.zeros(1, width, *grid))
        self.norm = nn.LayerNorm(width)
        self.shared = nn.Linear(width, 4 * width, bias=False)
        self.project = nn.Linear(prod(grid), projection, bias=False)
        self.projected_norm = nn.LayerNorm(2 * width)
        learned = config.scaling == "temperature"
        self.temperature = nn.Parameter(torch.ones(2, self.heads, 1, 1)) if learned else None
        self.spatial_out = nn.Linear(width, width, bias=False)
        self.channel_out = nn.Linear(width, width, bias=False)
        self.spatial_gate = gate(config)
        self.channel_gate = gate(config)

    def forward(self, x: Tensor) -> Tensor:
        size = x.shape[2:]
        position = self.position * POSITION_SCALE
        if size != self.grid:
            position = F.interpolate(position, size, mode="trilinear")
        tokens = self.norm((x + position.to(x.dtype)).movedim(1, -1))
        # Eqs. 3 and 5: one matrix holds W_Q, W_K, W_V-spatial and W_V-channel.
        w_query, w_key, w_spatial, w_channel = self.shared.weight.chunk(4)
        # Pooling and projecting act along tokens, so they commute with the channel maps,
        # and the spatial keys and values are never formed at full length.
        projected = F.linear(self._project(tokens), torch.cat([w_key, w_spatial]))
        key_m, value_m = map(self._split, self.projected_norm(projected).chunk(2, dim=-1))
        tokens = tokens.flatten(1, 3)
        query, key, value = (self._split(F.linear(tokens, w)) for w in (w_query, w_key, w_channel))
        spatial_scale, channel_scale = self._scales(query, key)

        spatial = F.scaled_dot_product_attention(  # Eq. 4
            query, (key_m * spatial_scale).to(query.dtype), value_m.to(query.dtype), scale=1.0
        )
        shrink = key.shape[-2] ** -0.5  # A plain sum over the tokens can overflow float16.
        affinity = (query.mT @ (key * shrink)).float() * (channel_scale / shrink)
        channel = value @ affinity.softmax(dim=-1).mT.to(value.dtype)  # Eq. 6

        out = F.linear(self._join(spatial), self.spatial_out.weight * self.spatial_gate)  # Eq. 1
        out = out + F.linear(
            self._join(channel), self.channel_out.weight * self.channel_gate
        )  # Eq. 2
        return out.unflatten(1, size).movedim(-1, 1)

    def _project(self, tokens: Tensor) -> Tensor:
        """(batch, k, j, i, channel) to (batch, m, channel)."""
        x = tokens.movedim(-1, 1)
        if x.shape[2:] != self.grid:
            x = F.adaptive_avg_pool3d(x, self.grid)
        return self.project(x.flatten(2)).mT

    def _scales(self, query: Tensor, key: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """What multiplies the spatial keys, and the channel affinities, before each softmax."""
        tokens, depth = query.shape[-2:]
        if self.temperature is None:
            return depth**-0.5, depth**-0.5
        # UNETR++ normalises Q and K along the tokens. The lengths are applied to the small
        # matrices instead. The spatial branch takes the root mean square, not the length,
        # so that its sharpness does not depend on the number of tokens.
        query_rms, key_rms = (
            (t * t).mean(dim=-2, keepdim=True, dtype=torch.float32).add(1e-6).sqrt()
            for t in (query, key)
        )
        spatial, channel = self.temperature
        return spatial * depth**-0.5 / query_rms, channel / (tokens * query_rms.mT * key_rms)

    def _split(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    @staticmethod
    def _join(heads: Tensor) -> Tensor:
        return heads.transpose(1, 2).flatten(2)


class GSWPABlock(nn.Module):
    """Attention with a shortcut, then a 3x3x3 and a 1x1x1 convolution with another (Eq. 7)."""

    def __init__(
        self, attention: PairedAttention | None, unit: ResidualUnit, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.attention = attention
        self.unit = unit
        self.dropout = nn.Dropout3d(dropout)
        self.mix = Pointwise(width, width)

    def forward(self, x: Tensor) -> Tensor:
        if self.attention is not None:
            x = x + self.attention(x)
        return x + self.mix(self.dropout(self.unit(x)))
