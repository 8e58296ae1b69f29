"""Tells stained tissue from bare glass."""

import numpy as np

MIN_CHROMA = 18
"""Stain differs by this much, of 255, between its strongest and weakest colour."""
MIN_TISSUE_SHARE = 0.002


def is_glass(rgb: np.ndarray) -> bool:
    """`rgb` ends in an axis of three values from 0 to 255. Grey, white and black are no tissue."""
    red, green, blue = (rgb[..., n].astype(np.float32) for n in range(3))
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return bool(np.mean(high - low > MIN_CHROMA) < MIN_TISSUE_SHARE)
