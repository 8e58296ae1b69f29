"""Makes a network from its configuration, and readies one for inference."""

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from radpathseg.geometry import Triple
from radpathseg.networks.config import DSUNETRConfig, NetworkConfig
from radpathseg.networks.dra_net import DRANet
from radpathseg.networks.ds_unetr import DSUNETR


def build_network(
    config: NetworkConfig, channels: int, outputs: int, patch_kji: Triple
) -> nn.Module:
    if isinstance(config, DSUNETRConfig):
        return channels_last(DSUNETR(config, channels, outputs, patch_kji))
    return channels_last(DRANet(config, channels, outputs))


def channels_last(network: nn.Module) -> nn.Module:
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d
            # `contiguous` would leave the strides of a one-channel kernel ambiguous.
            module.weight.data = module.weight.data.clone(memory_format=layout)
    return network


def for_inference(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Merge each batch normalisation into the convolution before it, and cast the convolutions."""
    for block in list(network.eval().modules()):
        if isinstance(block, nn.Sequential) and len(block) > 1:
            conv, norm = block[0], block[1]
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and isinstance(
                norm, nn.BatchNorm2d | nn.BatchNorm3d
            ):
                block[0], block[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            module.to(dtype)
    return channels_last(network)
