"""MONAI, which tests and benchmarks compare against."""

import torch

# MONAI 1.6 cannot be imported without this decorator, which torch 2.16 lacks.
vars(torch.jit).setdefault("interface", lambda definition: definition)

import monai  # noqa: E402

__all__ = ["monai"]
