"""How DS-UNETR++ joins its two scales: Conv-Fusion (Eq. 8) and G-DSCAM (Eqs. 9-10)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radpathseg.geometry import Triple
from radpathseg.networks.config import DSUNETRConfig
from radpathseg.networks.layers import conv_block
from radpathseg.networks.paired_attention import gate


class ConvFusion(nn.Module):
    """Eq. 8: max-pool the dense features, concatenate the sparse ones, convolve twice."""

    def __init__(self, width: int, pool: Triple, kernel: Triple, config: DSUNETRConfig) -> None:
        super().__init__()
        self.pool = pool
        hidden = config.fusion_expansion * width
        branches = 2 if config.dual_scale else 1
        self.convs = nn.Sequential(
            conv_block(branches * width, hidden, kernel), conv_block(hidden, width, kernel)
        )

    def forward(self, dense: Tensor, sparse: Tensor | None) -> Tensor:
        pooled = F.max_pool3d(dense, self.pool)
        return self.convs(pooled if sparse is None else torch.cat([sparse, pooled], dim=1))


class CrossScaleAttention(nn.Module):
    """One branch of G-DSCAM: its tokens attend to each other and to the other's summary."""

    def __init__(self, width: int, config: DSUNETRConfig) -> None:
        super().__init__()
        self.transformer = nn.TransformerEncoderLayer(
            width, config.heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.gate = gate(config)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        summary = other.flatten(2).mean(dim=2, keepdim=True)  # Eq. 9
        tokens = torch.cat([summary, own.flatten(2)], dim=2).mT
        attended = self.transformer(tokens)[:, 1:] * self.gate  # Eq. 10
        return own + attended.unflatten(1, own.shape[2:]).movedim(-1, 1).to(own.dtype)


class GDSCAM(nn.Module):
    """The gated dual-scale cross-attention module, up to its closing Conv-Fusion."""

    def __init__(self, width: int, config: DSUNETRConfig) -> None:
        super().__init__()
        self.dense = CrossScaleAttention(width, config)
        self.sparse = CrossScaleAttention(width, config)

    def forward(self, dense: Tensor, sparse: Tensor) -> tuple[Tensor, Tensor]:
        return self.dense(dense, sparse), self.sparse(sparse, dense)
