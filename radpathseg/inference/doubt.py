"""Finds where a prediction is most likely wrong."""

import numpy as np
from scipy import ndimage

from radpathseg.geometry import Geometry, grown
from radpathseg.image import Image
from radpathseg.model.description import Description
from radpathseg.result import Doubt, Review

DOUBTS = 12
BOXES_PER_PATCH = 6
SHARPNESS = 2
"""Uncertainty is raised to this power, so that the even blur of a sure boundary counts little."""
MIN_SHARE = 0.003


def uncertainty_of(probabilities: np.ndarray) -> np.ndarray:
    """0 to 1 for each voxel of (class, k, j, i)."""
    return (2 - 2 * probabilities.max(axis=0)).clip(0, 1)


def review(
    uncertainty: np.ndarray, classes: np.ndarray, geometry: Geometry, model: Description
) -> Review:
    """Greedily takes the boxes that hold the most uncertainty."""
    spacing = np.array(geometry.spacing_mm_kji)
    in_plane = min(
        s for s, n in zip(spacing, classes.shape, strict=True) if n > 1 or classes.size == 1
    )
    side = float(in_plane * max(model.preprocessing.patch_kji) / BOXES_PER_PATCH)
    reach = tuple(
        int(side / 2 / s) if n > 1 else 0 for s, n in zip(spacing, classes.shape, strict=True)
    )
    size = [2 * r + 1 for r in reach]
    weight = uncertainty**SHARPNESS
    total = float(weight.sum()) / np.prod(size)
    density = ndimage.uniform_filter(weight, size, mode="constant")
    doubts: list[Doubt] = []
    for _ in range(DOUBTS):
        centre = np.unravel_index(density.argmax(), density.shape)
        if (not density[centre] > MIN_SHARE * total and doubts) or density[centre] < 1e-6:
            break
        point = tuple(slice(int(n), int(n) + 1) for n in centre)
        box = grown(point, reach, classes.shape)
        around = grown(point, tuple(2 * r for r in reach), classes.shape)
        votes = np.bincount(classes[box].ravel(), weight[box].ravel() + 1e-6, minlength=2)[1:]
        if not votes.any():
            votes = np.bincount(classes[around].ravel(), minlength=2)[1:]
        r, a, s = geometry.to_ras(np.array(centre)).tolist()
        label = model.labels[int(votes.argmax())].value if votes.any() else 0
        doubts.append(Doubt((r, a, s), side, label, float(density[centre] / total)))
        density[around] = 0
    expected_wrong = float(uncertainty.sum()) / 2 / (int(np.count_nonzero(classes)) or 1)
    overlay = Image((uncertainty * 100).astype(np.uint8), geometry, "uncertainty")
    return Review(overlay, tuple(doubts), expected_wrong)
