"""Writes pictures as the tiled files that slide scanners do."""

import numpy as np
import tifffile


def write_slide(path, pixels, kind="plain", microns=0.62):
    options = {"tile": (256, 256), "photometric": "rgb", "compression": "zlib", "metadata": None}
    per_centimetre = {"resolution": (1e4 / microns,) * 2, "resolutionunit": "CENTIMETER"}
    levels = [np.ascontiguousarray(pixels[::n, ::n]) for n in (4, 16)]
    with tifffile.TiffWriter(path, ome=kind == "ome") as file:
        if kind == "svs":
            text = f"Aperio Image Library|AppMag = 20|MPP = {microns}"
            for level in (pixels, *levels):
                file.write(level, description=text, **options)
        elif kind == "ome":
            sizes = {"axes": "YXS", "PhysicalSizeX": microns, "PhysicalSizeY": microns}
            file.write(pixels, subifds=2, **options | {"metadata": sizes})
            for level in levels:
                file.write(level, subfiletype=1, **options)
        elif kind == "screen":
            file.write(pixels, resolution=(72, 72), resolutionunit="INCH", **options)
        else:
            file.write(pixels, **per_centimetre, **options)
            for level in levels if kind == "pyramid" else ():
                file.write(level, subfiletype=1, **options)
    return path


def write_dicom_slide(folder, pixels, microns=0.62):
    from pydicom import Dataset, uid

    def item(**tags):
        d = Dataset()
        d.update(tags)
        return [d]

    height, width, _ = pixels.shape
    padded = np.pad(pixels, ((0, -height % 256), (0, -width % 256), (0, 0)), constant_values=255)
    tiles = padded.reshape(-1, 256, padded.shape[1] // 256, 256, 3).swapaxes(1, 2)
    (d,) = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        Modality="SM",
        StudyInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixRows=height,
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixFocalPlanes=1,
        SharedFunctionalGroupsSequence=item(
            PixelMeasuresSequence=item(PixelSpacing=[microns / 1000] * 2)
        ),
    )
    d.set_pixel_data(tiles.reshape(-1, 256, 256, 3), "RGB", 8)
    folder.mkdir()
    d.save_as(folder / "level0.dcm", enforce_file_format=True)
    return folder
