"""The state of a run, in one safetensors file that is replaced whole."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import nn
from torch.optim import Optimizer

from radpathseg.errors import RadPathSegError
from radpathseg.files import whole_file
from radpathseg.strict import Strict, parse

CHECKPOINT_VERSION = 1


@dataclass
class Record(Strict):
    step: int
    seconds: float
    rate: float
    loss: float
    dice: float | None
    """On fixed patches of the validation cases."""


@dataclass
class State(Strict):
    step: int = 0
    seconds: float = 0.0
    done: float = 0.0
    overhead: float = 0.0
    """The seconds before the first step."""
    history: list[Record] = field(default_factory=list)
    format_version: int = CHECKPOINT_VERSION


def save_checkpoint(
    path: Path, state: State, network: nn.Module, optimisers: Sequence[Optimizer]
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for n, optimiser in enumerate(optimisers):
        for index, entries in optimiser.state_dict()["state"].items():
            tensors |= {f"{n}/{index}/{key}": value for key, value in entries.items()}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    content = safetensors.torch.save(tensors, {"state": json.dumps(asdict(state))})
    with whole_file(path, replace=True) as draft:
        draft.write_bytes(content)


def load_checkpoint(path: Path, network: nn.Module, optimisers: Sequence[Optimizer] = ()) -> State:
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = parse(State, json.loads(file.metadata()["state"]), path)
        tensors = safetensors.torch.load(path.read_bytes())
        network.load_state_dict(
            {k.removeprefix("network/"): v for k, v in tensors.items() if k.startswith("network/")}
        )
    except (safetensors.SafetensorError, RuntimeError, KeyError, TypeError, ValueError):
        raise RadPathSegError(
            f"{path} is damaged or belongs to another plan. Remove it to start the run again."
        ) from None
    for n, optimiser in enumerate(optimisers):
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        for name, tensor in tensors.items():
            if name.startswith(f"{n}/"):
                _, index, key = name.split("/")
                weight = weights[int(index)]
                # Fused optimisers need their state in the weight's own memory layout.
                like = weight if key != "step" else tensor
                optimiser.state[weight][key] = torch.empty_like(like).copy_(tensor)
        optimiser.load_state_dict(optimiser.state_dict())  # Puts step counts on the right device.
    return state
