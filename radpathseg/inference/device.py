"""Chooses the device and the precision that it computes in fastest."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

import torch

from radpathseg.errors import RadPathSegError

DEVICES = ("auto", "cpu", "cuda", "mps")


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    dtype: torch.dtype
    note: str = ""
    """Why a GPU that is present is not used."""

    @property
    def is_cpu(self) -> bool:
        return self.torch_device.type == "cpu"

    def autocast(self) -> torch.autocast:
        reduced = self.dtype != torch.float32
        kind = self.torch_device.type
        return torch.autocast(kind, self.dtype if reduced else None, enabled=reduced)

    def __str__(self) -> str:
        name = {"cpu": cpu_name, "mps": lambda: "Apple GPU", "cuda": torch.cuda.get_device_name}
        return f"{name[self.torch_device.type]()}, {str(self.dtype).removeprefix('torch.')}"


def choose_device(name: str = "auto") -> Device:
    if name not in DEVICES:
        raise RadPathSegError(f"There is no device '{name}'. Choose one of {', '.join(DEVICES)}.")
    note = ""
    for kind, present, dtype in (
        ("cuda", torch.cuda.is_available, torch.float16),
        ("mps", torch.backends.mps.is_available, torch.float32),
    ):
        if name not in ("auto", kind):
            continue
        fault = "torch finds none"
        if present():
            device = Device(torch.device(kind), dtype)
            fault = _probe(device)
            if not fault:
                return device
            note = f"The GPU fails ({fault}), so the CPU does the work."
        if name == kind:
            raise RadPathSegError(
                f"The device {kind} cannot be used: {fault}. "
                "Choose auto or cpu, or install the torch build that suits your GPU."
            )
    dtype = torch.bfloat16 if has_native_bfloat16() else torch.float32
    return Device(torch.device("cpu"), dtype, note)


def has_native_bfloat16() -> bool:
    """Emulated bfloat16 is many times slower than float32. Honours oneDNN's own limit."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = any(word in limit for word in ("ALL", "DEFAULT", "BF16", "FP16", "AMX", "AVX10"))
    return allowed and torch.cpu._is_avx512_bf16_supported()


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _probe(device: Device) -> str:
    """Run real operations: a GPU can be listed although torch has no kernels for it."""
    try:
        with device.autocast():
            x = torch.ones(1, 1, 4, 4, 4, device=device.torch_device)
            x = torch.nn.functional.conv3d(x, x[..., :3, :3, :3], padding=1)
            x = torch.nn.functional.adaptive_avg_pool3d(torch.max_pool3d(x, 2), 1)
        plane = x.float()[0].expand(1, 1, 4, 4)
        value = torch.nn.functional.interpolate(plane, 1, mode="bilinear", antialias=True).item()
    except (RuntimeError, NotImplementedError, AssertionError) as error:
        return str(error).partition("\n")[0]
    return "" if abs(value - 27) < 0.1 else "it computes wrong values"
