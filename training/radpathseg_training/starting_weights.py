"""What a run starts from: ImageNet's ResNet-18, or a model that is fine-tuned."""

import os
import re

import safetensors.torch
import torch
from torch import Tensor, nn

from radpathseg.errors import RadPathSegError
from radpathseg.model.description import Description
from radpathseg.model.folder import Model
from radpathseg.model.weights import read_weights

RESNET = "timm/resnet18.a1_in1k"
RESNET_PARTS = {
    "conv1": "first.0", "bn1": "first.1", "conv2": "second.0", "bn2": "second.1",
    "downsample.0": "shortcut.0", "downsample.1": "shortcut.1",
}  # fmt: skip


def load_imagenet(network: nn.Module) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(RESNET, "model.safetensors")
        path = cached if isinstance(cached, str) else hf_hub_download(RESNET, "model.safetensors")
    except Exception as error:  # The hub's errors have no common base.
        raise RadPathSegError(
            f"The ImageNet weights {RESNET} cannot be downloaded ({type(error).__name__}). "
            "Connect to the internet once, or train with --from colon-glands."
        ) from None
    own = network.state_dict()
    for name, tensor in safetensors.torch.load_file(path).items():
        if match := re.fullmatch(r"layer(\d)\.(\d)\.(.+)\.(\w+)", name):
            name = f"encoder.{int(match[1]) - 1}.{match[2]}.{RESNET_PARTS[match[3]]}.{match[4]}"
        else:
            name = name.replace("conv1", "stem.0").replace("bn1", "stem.1")
        if name in own:
            _copy(own[name], tensor)


def load_base(network: nn.Module, model: Description, base: Model) -> None:
    """Outputs for the labels that both models have are kept; others start afresh."""
    old, offset = base.description, 0 if model.is_2d else 1
    rows = {
        n + offset: old.labels.index(x) + offset
        for n, x in enumerate(model.labels)
        if x in old.labels
    }
    if not model.is_2d:
        rows[0] = 0
    if model.finds_objects and old.finds_objects:
        rows[-1] = -1
    own = network.state_dict()
    for name, tensor in read_weights(base).items():
        if name.startswith("heads.") and name in own:
            if name.endswith("bias"):
                own[name][offset:] = -3.0  # A new label starts out rare.
            own[name][list(rows)] = tensor[list(rows.values())]
        elif name in own:
            _copy(own[name], tensor)


@torch.no_grad()
def _copy(target: Tensor, source: Tensor) -> None:
    """A first layer with other input channels gets the old layer's sum, shared among them."""
    if source.shape == target.shape:
        target.copy_(source)
    elif source.ndim > 2 and source[:, 0].shape == target[:, 0].shape:
        target.copy_(source.sum(dim=1, keepdim=True) / target.shape[1])
