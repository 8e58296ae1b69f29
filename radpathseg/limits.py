"""The largest inputs that RadPathSeg takes. The README states them."""

from math import prod

from radpathseg.errors import RadPathSegError

MAX_VOXELS = 2**31
"""In one image, over all its channels or frames: 512 x 512 x 8192."""
MAX_PICTURE_PIXELS = 2**28
"""In a picture that is read whole: 16,384 squared. Larger ones stream as slides."""
MAX_SLIDE_PIXELS = 2**38


def check_size(size: tuple[int, ...], limit: int, name: object, remedy: str = "Crop it") -> None:
    """Refuse from the header alone, before anything is allocated."""
    if prod(size) > limit:
        raise RadPathSegError(
            f"{name} has {' x '.join(map(str, size))} voxels, and the limit is {limit:,}. "
            f"{remedy}, or check that its header is not damaged."
        )
