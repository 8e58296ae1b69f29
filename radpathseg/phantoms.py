"""Drawn images with known labels, for the demo, the self-test and the tests.

A model's score on them shows that the software runs. It says nothing about accuracy.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.resources import named_label
from radpathseg.segmentation import Segmentation

Phantom = tuple[Image, Segmentation]


def heart(seed: int = 0, contraction: float = 0.0) -> Phantom:
    """A short-axis stack: bright blood within a dark wall, in a chest with lungs and fat."""
    random = np.random.default_rng(seed)
    geometry = Geometry((9, 176, 160), np.diag([-1.5, -1.5, 9.0, 1.0]))
    k, j, i = np.indices(geometry.shape_kji)
    x, y = (i - 80) * 1.5, (j - 88) * 1.5
    taper = np.sqrt((1 - (k / 9.0) ** 2.5).clip(0))
    cx, cy = random.uniform(-6, 6, 2) + np.array([14, 0])

    def ellipse(x0: float, y0: float, width: object, height: object) -> np.ndarray:
        return np.hypot((x - x0) / width, (y - y0) / height) < 1

    outer = (34 - 4 * contraction) * taper
    cavity = ellipse(cx, cy, *[(outer - 8 - 5 * contraction).clip(3)] * 2)
    wall = ellipse(cx, cy, outer, outer)
    reach = (1 - 0.2 * contraction) * taper
    right = ellipse(cx - 22 * reach, cy - 6, 38 * reach, 40 * reach) & (k < 8)
    right_wall = ellipse(cx - 22 * reach, cy - 6, 38 * reach + 3, 40 * reach + 3)
    labels = np.select([cavity, wall, right], [3, 2, 1]).astype(np.uint8)
    tissues = [
        (cavity, 0.9), (wall, 0.24), (right, 0.85), (right_wall, 0.3),
        (ellipse(cx - 12, cy - 2, 54 * taper + 4, 44 * taper + 4), 0.6),
        (ellipse(-20, 75, 75, 42), 0.22), (ellipse(0, 0, 98, 108), 0.04),
        (ellipse(0, 0, 109, 119), 0.2), (ellipse(0, 0, 116, 126), 0.75),
    ]  # fmt: skip
    signal = np.select([m for m, _ in tissues], [v for _, v in tissues], 0.01)
    texture = 1 + 0.5 * ndimage.gaussian_filter(random.normal(size=signal.shape), (0, 2.5, 2.5))
    signal = ndimage.gaussian_filter(signal * texture, (0, 0.8, 0.8))
    voxels = np.abs(signal + random.normal(0, 0.015, signal.shape)) * 400
    names = ("right ventricle", "myocardium", "left ventricle")
    truth = Segmentation(
        labels, geometry, tuple(named_label(n + 1, x) for n, x in enumerate(names))
    )
    return Image(voxels.astype(np.int16), geometry, "heart phantom"), truth


def glands(seed: int = 0, height: int = 448, width: int = 640) -> Phantom:
    """H&E-like crypts: a ring of nuclei around goblet cells and a lumen, in cellular stroma."""
    random = np.random.default_rng(seed)

    def noise(sigma: float) -> np.ndarray:
        field = ndimage.gaussian_filter(random.normal(size=(height, width)), sigma)
        return field / field.std()

    j, i = np.indices((height, width))
    radius, angle = np.full((height, width), 9.0), np.zeros((height, width))
    for row, top in enumerate(range(78, height - 60, 146)):
        for left in range(85 + 40 * (row % 2), width - 60, 158):
            dy, dx = j - top - random.uniform(-5, 5), i - left - random.uniform(-5, 5)
            own = np.hypot(dy / random.uniform(52, 62), dx / random.uniform(54, 68))
            angle, radius = (
                np.where(own < radius, np.arctan2(dy, dx), angle),
                np.minimum(own, radius),
            )
    radius = radius + 0.015 * noise(12)
    inside = radius < 1
    rim = (np.abs(radius - 0.87) < 0.09) & (np.sin(angle * 34 + noise(6)) > -0.55)
    goblets = (np.abs(radius - 0.47) < 0.24) & (np.sin(angle * 13 + 0.8 * noise(7)) > -0.4)
    nuclei = rim | (~inside & (radius > 1.07) & (noise(2.6) > 0.95))
    clear = (
        goblets | (radius < 0.15) | (np.abs(radius - 1.03) < 0.025) | (~inside & (noise(3) > 1.2))
    )
    haematoxylin = np.select([nuclei, clear, inside], [1.15, 0.08, 0.45], 0.18)
    eosin = np.select([nuclei, clear, inside], [0.5, 0.1, 0.5], 0.5)
    density = [
        ndimage.gaussian_filter(d * (1 + 0.22 * noise(1.2)), 1.0) for d in (haematoxylin, eosin)
    ]
    colour = np.exp(-np.stack(density, axis=-1) @ np.array([[0.75, 1.05, 0.36], [0.1, 1.1, 0.25]]))
    geometry = Geometry.of_picture(height, width, 0.00062)
    truth = Segmentation(inside[None], geometry, (named_label(1, "gland"),), objects=True)
    return Image((colour.clip(0, 1)[None] * 250).astype(np.uint8), geometry, "gland phantom"), truth


PHANTOMS: dict[str, Callable[[], Phantom]] = {"cardiac-mri": heart, "colon-glands": glands}
