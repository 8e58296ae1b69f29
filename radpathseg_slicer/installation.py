"""Installs what is missing into Slicer's Python, and leaves Slicer's own packages as they are."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import Requirement

from radpathseg.errors import RadPathSegError
from radpathseg.requirements import requirements

SLICERS_OWN = ("numpy", "scipy", "vtk", "SimpleITK", "pydicom", "Pillow")
TORCH_INDEX = "https://download.pytorch.org/whl/"
Pip = Callable[[Sequence[str], Path], None]


def missing() -> list[str]:
    wanted = (Requirement(line) for line in requirements())
    return [
        str(r)
        for r in wanted
        if r.name not in SLICERS_OWN
        and not ((version := _version(r.name)) and r.specifier.contains(version, prereleases=True))
    ]


def install(packages: Sequence[str], pip: Pip, gpu: str | None = None) -> None:
    """Safe to repeat: what an interrupted run has left is completed."""
    torch = [package for package in packages if Requirement(package).name == "torch"]
    build = torch_build(nvidia_gpu() if gpu is None else gpu) if torch else None
    steps = [list(packages)]
    if build:
        steps = [
            [*torch, "--index-url", TORCH_INDEX + build],
            [p for p in packages if p not in torch],
        ]
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "constraints.txt")
        pins.write_text(
            "".join(f"{n}=={v}\n" for n in SLICERS_OWN if (v := _version(n))), encoding="utf-8"
        )
        try:
            for arguments in filter(None, steps):
                pip(arguments, pins)
        except (subprocess.CalledProcessError, OSError):
            raise RadPathSegError(
                "The installation stopped. Check the internet connection, any proxy, and the free "
                "disk space, then click Install again: it continues where it stopped."
            ) from None
        finally:
            invalidate_caches()


def torch_build(gpu: str, platform: str = sys.platform) -> str | None:
    """From `nvidia_gpu`'s text. None is the ordinary package, which on a Mac has its GPU."""
    if platform == "darwin":
        return None
    try:
        capability, driver = (
            float(".".join(part.split(".")[:2])) for part in gpu.splitlines()[0].split(",")
        )
    except (IndexError, ValueError):
        return "cpu"
    if capability >= 7.5 and driver >= 580:
        return "cu130"
    if capability >= 10:
        return "cu128"
    return "cu126" if capability >= 5 and driver >= 525 else "cpu"


def nvidia_gpu() -> str:
    """The first GPU's compute capability and driver, such as "8.6, 560.35.03"; empty for none."""
    command = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=10, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
