"""Turns any of the 48 axis orders and flips into the one that a model was trained on."""

from dataclasses import dataclass
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from radpathseg.geometry import Geometry

if TYPE_CHECKING:
    from torch import Tensor

THICKER = 1.2
"""An axis runs across slices if its spacing is this many times the next largest."""


@dataclass(frozen=True)
class Orientation:
    """Model axis n is the image's axis `order[n]`, reversed if it is among `flips`."""

    order: tuple[int, ...]
    flips: tuple[int, ...]

    @classmethod
    def of(cls, geometry: Geometry, *, acquired: bool) -> "Orientation":
        steps = geometry.steps_kji
        towards = (steps / np.linalg.norm(steps, axis=1, keepdims=True))[:, ::-1]  # S, A, R
        # The weights break ties at 45 degrees by anatomy, not by the order of storage.
        closeness = np.abs(towards) * (1.002, 1.001, 1.0)
        order = max(permutations(range(3)), key=lambda p: closeness[p, range(3)].sum())
        backwards = {axis for n, axis in enumerate(order) if towards[axis, n] < 0}
        if acquired:
            across = _slice_axis(geometry, order)
            order = (across, *(axis for axis in order if axis != across))
        return cls(order, tuple(n for n, axis in enumerate(order) if axis in backwards))

    def to_model(self, tensor: "Tensor") -> "Tensor":
        """Tensors are (channel, k, j, i)."""
        return tensor.permute(0, *(n + 1 for n in self.order)).flip([n + 1 for n in self.flips])

    def to_image(self, tensor: "Tensor") -> "Tensor":
        back = (self.order.index(axis) + 1 for axis in range(3))
        return tensor.flip([n + 1 for n in self.flips]).permute(0, *back)

    def in_model_order[T](self, values: tuple[T, ...]) -> tuple[T, T, T]:
        k, j, i = (values[axis] for axis in self.order)
        return k, j, i

    def in_image_order[T](self, values: tuple[T, ...]) -> tuple[T, T, T]:
        k, j, i = (values[self.order.index(axis)] for axis in range(3))
        return k, j, i


def _slice_axis(geometry: Geometry, order: tuple[int, ...]) -> int:
    spacing = geometry.spacing_mm_kji
    _, second, thickest = sorted(order, key=lambda axis: spacing[axis])
    if not geometry.is_flat and spacing[thickest] > THICKER * spacing[second]:
        return thickest
    return min(order, key=lambda axis: geometry.shape_kji[axis])
