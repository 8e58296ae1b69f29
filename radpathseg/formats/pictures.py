"""PNG, JPEG, TIFF and BMP pictures."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageFile
import SimpleITK as sitk
from PIL.PngImagePlugin import PngInfo

from radpathseg.errors import RadPathSegError
from radpathseg.files import stem
from radpathseg.geometry import Geometry
from radpathseg.image import MAX_MICROSCOPE_PIXEL_MM, MIN_MICROSCOPE_PIXEL_MM, Image
from radpathseg.limits import MAX_PICTURE_PIXELS, check_size

ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".ome.tif", ".ome.tiff", ".bmp")
FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
MM_PER_INCH = 25.4
MAX_MASK_COLOURS = 256


def read_picture(path: Path) -> Image:
    """Grey stays grey; all else becomes RGB, with an alpha channel if there is one."""
    with _opened(path) as picture:
        geometry = _geometry(picture)
        if picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile):
            array = _sixteen_bits(path, picture)
        elif picture.mode not in ("L", "I", "F", "RGB") and not picture.mode.startswith("I;"):
            array = np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
        else:
            array = np.asarray(picture)
    return Image(array[None], geometry, stem(path))


def read_label_picture(path: Path) -> tuple[Image, dict[str, str]]:
    """Label values and the file's text fields. A mask of black and one other shade reads as 0/1."""
    with _opened(path) as picture:
        geometry, lossy = _geometry(picture), picture.format == "JPEG"
        fields = {key: value for key, value in picture.info.items() if isinstance(value, str)}
        if picture.mode in ("RGB", "RGBA", "LA", "CMYK"):
            array = _colours_as_values(np.asarray(picture.convert("RGBA")), path, lossy=lossy)
        else:
            array = np.asarray(picture)
    if lossy:
        if np.mean((array > 64) & (array < 192)) > 0.02 or 0 < array.max() < 192:
            raise RadPathSegError(f"{path} is a JPEG, which blurs label values. Save it as PNG.")
        array = array > 127
    elif array.dtype.kind in "ui" and not fields.get("radpathseg"):
        top = array.max()
        if top in (255, 65535) and not ((array > 0) & (array < top)).any():
            array = array > 0
    return Image(array[None], geometry, stem(path)), {str(k): v for k, v in fields.items()}


def write_label_picture(
    path: Path,
    array: np.ndarray,
    geometry: Geometry,
    colours: dict[int, tuple[int, int, int]],
    text: str,
) -> None:
    """A PNG whose pixel values are the labels, and whose palette shows them in colour."""
    picture = PIL.Image.fromarray(array)
    if array.dtype == np.uint8:
        picture.putpalette([n for value in range(256) for n in colours.get(value, (0, 0, 0))])
    info = PngInfo()
    info.add_itxt("radpathseg", text)
    _, height_mm, width_mm = geometry.spacing_mm_kji
    dpi = (MM_PER_INCH / width_mm, MM_PER_INCH / height_mm) if geometry.calibrated else None
    picture.save(path, "PNG", pnginfo=info, dpi=dpi, compress_level=3)


def specimen_pixel_mm(dots_per_inch: float) -> float | None:
    """The pixel's size, unless the resolution is only a screen's or a printer's."""
    size = MM_PER_INCH / dots_per_inch if dots_per_inch > 0 else 0
    return size if MIN_MICROSCOPE_PIXEL_MM <= size <= MAX_MICROSCOPE_PIXEL_MM else None


@contextmanager
def _opened(path: Path) -> Iterator[PIL.ImageFile.ImageFile]:
    # Pillow's own limit is lower than ours, and its message names no remedy.
    pillow_limit, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, None
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(path, formats=FORMATS) as picture,
        ):
            check_size(picture.size, MAX_PICTURE_PIXELS, path, "Save it as a tiled TIFF")
            yield picture
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise RadPathSegError(
            f"{path} is cut short, damaged or not a picture ({error}). Copy or export it again."
        ) from None
    finally:
        PIL.Image.MAX_IMAGE_PIXELS = pillow_limit


def _sixteen_bits(path: Path, picture: PIL.Image.Image) -> np.ndarray:
    """Pillow keeps only the high byte, which leaves a 12-bit camera's picture black."""
    picture.load()  # Finds damage.
    return sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO=f"{picture.format}ImageIO"))


def _geometry(picture: PIL.Image.Image) -> Geometry:
    dots_per_inch = float(picture.info.get("dpi", (0, 0))[0])
    return Geometry.of_picture(picture.height, picture.width, specimen_pixel_mm(dots_per_inch))


def _colours_as_values(rgba: np.ndarray, path: Path, *, lossy: bool) -> np.ndarray:
    rgb = rgba[..., :3] * (rgba[..., 3:] > 127)
    if lossy or (rgb == rgb[..., :1]).all():
        return rgb.max(axis=-1)
    colours = PIL.Image.fromarray(rgb).getcolors(MAX_MASK_COLOURS)
    if colours and sum(colour != (0, 0, 0) for _, colour in colours) == 1:
        return rgb.any(axis=-1)
    raise RadPathSegError(
        f"{path} is a picture in several colours, which do not say which label is which. "
        "Give a label image: grey or with a palette."
    )
