"""Stores a network's weights at 8 or 16 bits, and loads them after checking their checksum."""

import hashlib
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from radpathseg.errors import RadPathSegError
from radpathseg.files import whole_file, write_text
from radpathseg.model.description import Description
from radpathseg.model.folder import DESCRIPTION_FILE, WEIGHTS_FILE, Model
from radpathseg.networks.build import build_network, channels_last
from radpathseg.strict import to_json

SCALE = ":scale"
SMALL = 8192
"""Tensors with fewer values keep 32 bits: they cost little, and many are sensitive."""


def new_network(description: Description) -> nn.Module:
    return build_network(
        description.network,
        description.input_count,
        description.output_count,
        description.preprocessing.patch_kji,
    )


def save_model(folder: Path, description: Description, network: nn.Module, bits: int = 16) -> Model:
    tensors = {}
    for name, stored in network.state_dict().items():
        tensor = stored.detach().cpu().contiguous()
        if tensor.numel() < SMALL or tensor.ndim < 2:
            tensors[name] = tensor
        elif bits == 16:
            tensors[name] = tensor.half()
        else:
            peak = tensor.abs().amax(dim=tuple(range(1, tensor.ndim)), keepdim=True)
            scale = tensors[name + SCALE] = peak.clamp(min=1e-12) / 127
            tensors[name] = (tensor / scale).round().to(torch.int8)
    content = safetensors.torch.save(tensors)
    with whole_file(folder / WEIGHTS_FILE, replace=True) as draft:
        draft.write_bytes(content)
    description = replace(description, weights_sha256=hashlib.sha256(content).hexdigest())
    return save_description(folder, description)


def save_description(folder: Path, description: Description) -> Model:
    write_text(folder / DESCRIPTION_FILE, to_json(description), replace=True)
    return Model(folder.resolve(), description)


def read_weights(model: Model) -> dict[str, Tensor]:
    path = model.folder / WEIGHTS_FILE
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != model.description.weights_sha256:
        raise RadPathSegError(
            f"{path} is missing or damaged: its checksum is not the one in {DESCRIPTION_FILE}. "
            "Copy the model again, or reinstall RadPathSeg."
        )
    try:
        stored = safetensors.torch.load(content)
        return {
            name: _restored(tensor, stored.get(name + SCALE))
            for name, tensor in stored.items()
            if not name.endswith(SCALE)
        }
    except (safetensors.SafetensorError, RuntimeError):
        raise _misfit(model) from None


def load_network(model: Model) -> nn.Module:
    weights = read_weights(model)
    # Built without storage, so that no time goes to random weights, and a description
    # cannot claim more memory than its weights fill.
    with torch.device("meta"):
        network = new_network(model.description)
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError:
        raise _misfit(model) from None
    return channels_last(network).eval()


def _restored(tensor: Tensor, scale: Tensor | None) -> Tensor:
    if scale is not None:
        return tensor.float().mul_(scale)
    return tensor.float() if tensor.is_floating_point() else tensor


def _misfit(model: Model) -> RadPathSegError:
    return RadPathSegError(
        f"The weights in {model.folder} do not fit the network that {DESCRIPTION_FILE} "
        "describes. Restore both files from the same training run."
    )
