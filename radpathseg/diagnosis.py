"""What `radpathseg doctor` reports. It names no file of the user's."""

import platform
from dataclasses import dataclass
from importlib import metadata

from radpathseg import __version__
from radpathseg.errors import RadPathSegError
from radpathseg.model.folder import bundled_ids, open_model
from radpathseg.requirements import requirement_names


@dataclass(frozen=True)
class Diagnosis:
    text: str
    healthy: bool


def diagnose() -> Diagnosis:
    lines = [f"RadPathSeg {__version__}, Python {platform.python_version()}, {platform.platform()}"]
    faults = []
    for name in requirement_names():
        try:
            lines.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            faults.append(f"{name} is not installed. Install RadPathSeg again.")
    try:
        import psutil
        import torch

        from radpathseg.inference.device import choose_device
        from radpathseg.model.weights import load_network

        torch.zeros(1).numpy()  # Fails where torch was built for another numpy.
    except (ImportError, OSError, RuntimeError) as error:
        faults.append(f"The libraries do not load ({error}). Install torch again.")
    else:
        device, memory = choose_device(), psutil.virtual_memory()
        lines.append(f"Device: {device}, {torch.get_num_threads()} threads. {device.note}".strip())
        lines.append(f"Memory: {memory.available / 1e9:.1f} of {memory.total / 1e9:.1f} GB free")
        for name in bundled_ids():
            try:
                model = open_model(name)
                load_network(model)
                lines.append(f"{name}: checksum correct, {model.description.weights_sha256}")
            except RadPathSegError:
                faults.append(f"The model {name} is damaged. Install RadPathSeg again.")
    return Diagnosis("\n".join(lines + (faults or ["No faults found."])), not faults)
