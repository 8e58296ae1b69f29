"""Takes an MR coil's slow shading out of a skull-stripped scan."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

SAMPLES = 20_000
ROUNDS = 8
REACH = 2.2
"""A voxel further from the surface than this many median distances has no say in it. The surface
then follows the commonest tissue, and leaves a lesion standing out."""
POWERS = [np.bincount(axes, minlength=4)[:3] for axes in combinations_with_replacement(range(4), 2)]
"""Of k, j and i, in each term of a quadratic. A cubic would begin to follow large tumours."""


def remove_shading(tensor: Tensor, inside: Tensor) -> None:
    """Subtract a quadratic surface from each channel of (channel, k, j, i), in place.

    Unlike dividing by it, this does not depend on where a file's values have their zero.
    """
    voxels = inside.nonzero()
    if len(voxels) < 10 * len(POWERS):
        return
    chosen = voxels[torch.from_numpy(np.random.default_rng(0).permutation(len(voxels))[:SAMPLES])]
    k, j, i = chosen.T
    samples, places = tensor[:, k, j, i].cpu().numpy(), chosen.cpu().numpy()
    centre, spread = places.mean(axis=0), places.std(axis=0) + 1
    terms = np.stack([(((places - centre) / spread) ** p).prod(axis=1) for p in POWERS], axis=1)
    along = [
        torch.tensor(((np.arange(size)[:, None] - c) / s) ** powers).to(tensor)
        for size, c, s, powers in zip(inside.shape, centre, spread, np.array(POWERS).T, strict=True)
    ]
    for channel, values in zip(tensor, samples, strict=True):
        if (seen := values != 0).any():  # One sequence may cover less of the brain than the others.
            weights = torch.tensor(_fit(terms[seen], values[seen])).to(tensor)
            channel -= torch.einsum("t,kt,jt,it->kji", weights, *along)


def _fit(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Least squares with Tukey's biweight."""
    distances = values - np.median(values)
    for _ in range(ROUNDS):
        reach = REACH * np.median(np.abs(distances)) + 1e-3 * values.std() or 1.0
        weighted = terms.T * np.clip(1 - (distances / reach) ** 2, 0, None) ** 2
        weights = np.linalg.lstsq(weighted @ terms, weighted @ values)[0]
        distances = values - terms @ weights
    return weights
