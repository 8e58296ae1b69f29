"""Files as users save them read alike, and every output holds the same labels."""

import csv
import json
import os
import resource
import struct
from dataclasses import replace
from functools import cache

import nibabel
import numpy as np
import PIL.Image
import pytest
import shapely
import SimpleITK as sitk
import tifffile
from shapely.geometry import shape

from helpers import dice, gland_labels, glands, heart, heart_labels, write
from radpathseg import RadPathSegError, evaluate, segment
from radpathseg.formats.reading import read_image, read_layers
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.labels import Label
from radpathseg.result import Result, Review
from radpathseg.segmentation import Segmentation


@cache
def heart_result():
    return segment(heart()[0], "cardiac-mri")


def with_labels(result, segmentation):
    return Result(segmentation, result.image, result.model, Review())


@pytest.mark.parametrize("ending", [".nii.gz", ".NII", ".nrrd", ".mha", ".seg.nrrd"])
def test_labels_return_on_the_inputs_grid_with_their_names(tmp_path, ending):
    turn = np.eye(4)
    turn[:3] = [[0.8, -0.6, 0, 12.5], [0.6, 0.8, 0, -7.25], [0, 0, -1, 3]]
    image = heart()[0].cropped(np.s_[0:9, 41:134, 37:132])
    geometry = Geometry(image.array.shape, turn @ image.geometry.ijk_to_ras)
    folder = tmp_path / "Müller 患者"
    source = write(folder / "scan.nii.gz", replace(image, geometry=geometry))
    result = segment(source, "cardiac-mri", folder / f"labels{ending}")
    (read,) = read_layers(folder / f"labels{ending}")
    assert result.array.any() and np.array_equal(read.array, result.array)
    assert read.geometry.same_grid(geometry)
    assert [x.name for x in read.labels] == ["right ventricle", "myocardium", "left ventricle"]


def test_nifti_labels_take_over_a_header_that_disagrees_with_itself(tmp_path):
    image = nibabel.Nifti1Image(heart()[0].array.T, None)
    image.header.set_sform(np.diag([-1.0, -1, 1, 1]), code=2)
    image.header["pixdim"][1:4] = 1.5, 1.5, 9
    image.to_filename(tmp_path / "scan.nii.gz")
    result = segment(tmp_path / "scan.nii.gz", "cardiac-mri", tmp_path / "out.nii.gz")
    assert result.segmentation.geometry.spacing_mm_kji == pytest.approx((9, 1.5, 1.5))
    scan, out = (nibabel.load(tmp_path / name) for name in ("scan.nii.gz", "out.nii.gz"))
    assert np.array_equal(scan.affine, out.affine)
    assert scan.header.get_zooms() == out.header.get_zooms()


def test_a_slightly_skewed_nifti_loads_and_a_sheared_one_is_named(tmp_path):
    for name, skew in (("slight.nii", 1e-5), ("sheared.nii", 0.4)):
        matrix = np.diag([1.5, 1.5, 9, 1])
        matrix[1, 2] = 9 * skew
        image = nibabel.Nifti1Image(heart()[0].array.T, None)
        image.header.set_sform(matrix, code=1)
        image.header.set_zooms(np.linalg.norm(matrix[:3, :3], axis=0))
        image.to_filename(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / "slight.nii").array, heart()[0].array)
    with pytest.raises(RadPathSegError, match="skewed"):
        read_image(tmp_path / "sheared.nii")


def test_a_4d_file_is_a_cine_and_one_frame_of_4d_is_a_volume(tmp_path):
    frames = np.stack([heart(0, c)[0].array for c in (0, 1)], -1)[:, 40:136, 35:131]
    cine = write(
        tmp_path / "cine.nii.gz",
        Image(
            frames, heart()[0].geometry.resized((9, 176, 160)).cropped(np.s_[0:9, 40:136, 35:131])
        ),
    )
    result = segment(cine, "cardiac-mri", [tmp_path / n for n in ("a.nii.gz", "a.csv", "a.html")])
    assert np.array_equal(
        np.asarray(nibabel.load(tmp_path / "a.nii.gz").dataobj).T, np.moveaxis(result.array, -1, 0)
    )
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 3
    assert "ejection percent" in (tmp_path / "a.html").read_text()
    nibabel.Nifti1Image(frames[..., 0].T[..., None], np.eye(4)).to_filename(tmp_path / "one.nii")
    assert read_image(tmp_path / "one.nii").array.shape == frames.shape[:3]


def save_as(mode, **options):
    return lambda picture, path: picture.convert(mode).save(path, **options)


PICTURES = {
    "rgba.png": save_as("RGBA"),
    "palette.png": lambda picture, path: picture.quantize(256).save(path),
    "sixteen.tif": lambda picture, path: tifffile.imwrite(
        path, np.asarray(picture) * np.uint16(257)
    ),
    "twelve.tif": lambda picture, path: tifffile.imwrite(path, np.asarray(picture) * np.uint16(16)),
    "planes.tif": lambda picture, path: tifffile.imwrite(
        path, np.moveaxis(np.asarray(picture), -1, 0), photometric="rgb", planarconfig="separate"
    ),
    "cmyk.tiff": save_as("CMYK"),
    "cmyk.jpeg": save_as("CMYK", quality=95),
    "PHOTO.JPG": save_as("RGB", quality=90, dpi=(96, 96)),
    "screen.png": save_as("RGB", dpi=(72, 72)),
    "print.Tif": save_as("RGB", dpi=(300, 300), compression="tiff_lzw"),
    "plain.bmp": save_as("RGB"),
    "misnamed.png": save_as("RGB", format="JPEG", quality=95),
}


@pytest.mark.parametrize("name", PICTURES)
def test_the_same_picture_gives_the_same_glands(tmp_path, name):
    path = tmp_path / "Müller 患者" / name
    path.parent.mkdir()
    PICTURES[name](PIL.Image.fromarray(glands()[0].array[0]), path)
    result = segment(path, "colon-glands")
    assert dice(result.array, gland_labels()) > 0.985
    assert "was assumed" in result.notes[0]
    assert (
        evaluate(result, Segmentation(glands()[1].array, result.image.geometry))[0]["unit"] == "px"
    )


def test_a_stated_scale_is_used(tmp_path):
    PIL.Image.fromarray(glands()[0].array[0]).resize((1280, 896)).save(tmp_path / "40x.png")
    result = segment(tmp_path / "40x.png", "colon-glands", tmp_path / "out.png", mpp=0.31)
    assert dice(result.array[:, ::2, ::2], gland_labels()) > 0.98
    assert evaluate(tmp_path / "out.png", tmp_path / "out.png")[0]["unit"] == "um"
    with pytest.raises(RadPathSegError, match="no microscope's scale"):
        segment(tmp_path / "40x.png", "colon-glands", mpp=0.00062)


@pytest.mark.parametrize("kind", ["0/1", "0/255", "bits", "palette", "objects", "16-bit", "red"])
def test_label_pictures_read_alike(tmp_path, kind):
    from scipy import ndimage

    inside = glands()[1].array[0]
    numbered = ndimage.label(inside)[0]
    pictures = {
        "0/1": inside, "0/255": inside * 255, "bits": inside > 0, "palette": inside,
        "objects": numbered.astype(np.uint8), "16-bit": numbered.astype(np.uint16) * 300,
        "red": inside[..., None] * np.array([255, 0, 0], np.uint8),
    }  # fmt: skip
    picture = PIL.Image.fromarray(pictures[kind])
    if kind == "palette":
        picture.putpalette([255, 255, 255, 0, 90, 0])
    picture.save(tmp_path / "truth.png")
    (row,) = evaluate(replace(glands()[1], source="colon-glands"), tmp_path / "truth.png")
    assert (row["dice"], row["object_f1"], row["objects_true"]) == (1, 1, numbered.max())


def test_geojson_holds_exactly_the_pixels_with_holes_and_a_class(tmp_path):
    array = glands()[1].array.copy()
    array[0, 70:85, 80:90] = 0
    result = with_labels(segment(glands()[0], "colon-glands"), replace(glands()[1], array=array))
    result.save(tmp_path / "glands.geojson")
    result.save(tmp_path / "glands.csv")
    features = json.loads((tmp_path / "glands.geojson").read_bytes())["features"]
    polygons = [shape(feature["geometry"]) for feature in features]
    j, i = np.indices(array.shape[1:]) + 0.5
    assert np.array_equal(shapely.contains_xy(shapely.union_all(polygons), i, j), array[0] > 0)
    assert sum(len(p.interiors) for p in polygons) == 1 and all(p.is_valid for p in polygons)
    assert {f["properties"]["classification"]["name"] for f in features} == {"gland"}
    rows = list(csv.DictReader((tmp_path / "glands.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == len(features)
    assert sum(float(r["area"]) for r in rows) == pytest.approx(array.sum() * 0.62**2, rel=0.005)
    assert all(0.85 < float(row["circularity"]) <= 1 for row in rows)


def test_surfaces_enclose_the_volume_in_the_right_place(tmp_path):
    from vtkmodules.vtkFiltersCore import vtkMassProperties
    from vtkmodules.vtkIOGeometry import vtkGLTFDocumentLoader, vtkSTLReader

    geometry = Geometry((30, 30, 30), np.diag([-1.0, 2, 1.5, 1]))
    ball = np.linalg.norm(np.indices((30, 30, 30)) - 14, axis=0) < 11
    labels = Segmentation(ball, geometry, (Label(1, "ball", (255, 0, 0)),))
    for name in ("ball.stl", "ball.gltf"):
        with_labels(heart_result(), labels).save(tmp_path / name)
    reader = vtkSTLReader(file_name=str(tmp_path / "ball.stl"))
    reader.Update()
    mass = vtkMassProperties(input_data=reader.GetOutput())
    assert mass.GetVolume() == pytest.approx(ball.sum() * 3, rel=0.03)
    assert reader.GetOutput().GetCenter() == pytest.approx((14, -28, 21), abs=0.3)
    assert vtkGLTFDocumentLoader().LoadModelMetaDataFromFile(str(tmp_path / "ball.gltf"))
    assert [m["name"] for m in json.loads((tmp_path / "ball.gltf").read_bytes())["meshes"]] == [
        "ball"
    ]


def test_slicer_opens_our_segmentation_and_we_open_slicers_with_overlaps(application, tmp_path):
    import slicer

    from radpathseg_slicer.scene import drafts, volumes

    heart_result().save(tmp_path / "ours.seg.nrrd")
    volume = volumes.add_volume(heart()[0])
    node = drafts.load_segmentation(tmp_path / "ours.seg.nrrd", volume)
    left = node.GetSegmentation().GetSegmentIdBySegmentName("left ventricle")
    assert "SCT^87878005" in node.GetSegmentation().GetSegment(left).GetTerminology()
    assert np.array_equal(
        slicer.util.arrayFromSegmentBinaryLabelmap(node, left, volume) > 0, heart_labels() == 3
    )
    nested = ((heart_labels() == 3) & (np.arange(9) == 4)[:, None, None]).astype(np.uint8)
    inner = node.GetSegmentation().AddEmptySegment("", "thrombus Müller")
    slicer.util.updateSegmentBinaryLabelmapFromArray(nested, node, inner, volume)
    drafts.save_segmentation(node, tmp_path / "slicers.seg.nrrd")
    slicer.mrmlScene.Clear(0)
    layers = read_layers(tmp_path / "slicers.seg.nrrd")
    counts = {s.label.name: s.mask.count for layer in layers for s in layer.segments()}
    assert counts["thrombus Müller"] == nested.sum()
    assert counts["left ventricle"] == (heart_labels() == 3).sum()
    with pytest.raises(RadPathSegError, match="overlap"):
        Segmentation.of([s for layer in layers for s in layer.segments()], layers[0].geometry)


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".tif"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.97])
def test_a_truncated_file_is_refused(tmp_path, ending, share):
    flat = ending in (".png", ".jpg", ".tif")
    path = write(tmp_path / f"scan{ending}", glands()[0] if flat else heart()[0])
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(RadPathSegError, match=r"(empty|cut short).*again"):
        read_image(path)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".png"])
def test_damage_in_the_middle_of_a_file_is_refused(tmp_path, ending):
    path = write(tmp_path / f"scan{ending}", glands()[0] if ending == ".png" else heart()[0])
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(512))
    with pytest.raises(RadPathSegError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("kind", ["scaled", "big-endian", "colour", "vector", "flat", "unpacked"])
def test_nifti_voxels_are_the_ones_that_slicer_reads(tmp_path, kind):
    path, values = tmp_path / "a.nii.gz", np.arange(120).reshape(4, 5, 6)
    arrays = {
        "big-endian": values.astype(">i2"), "flat": values[0].astype(np.int16),
        "colour": np.ascontiguousarray(values, np.uint8).view([(c, "u1") for c in "RGB"]),
        "vector": values.reshape(4, 5, 2, 1, 3).astype(np.float32),
    }  # fmt: skip
    header = nibabel.Nifti1Header(endianness=">" if kind == "big-endian" else "<")
    image = nibabel.Nifti1Image(arrays.get(kind, values * 8.5 - 1000), np.eye(4), header)
    image.set_data_dtype(arrays[kind].dtype if kind in arrays else np.uint8)
    image.header.set_intent("vector" if kind == "vector" else "none")
    path.write_bytes(image.to_bytes()) if kind == "unpacked" else image.to_filename(path)
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path))
    np.testing.assert_allclose(read_image(path).array.squeeze(), expected, atol=1e-3)


def test_a_header_past_the_limit_is_refused_before_allocating(tmp_path):
    sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkInt16), tmp_path / "huge.nii")
    with (tmp_path / "huge.nii").open("r+b") as file:
        file.seek(42)
        file.write(struct.pack("<3h", 9000, 9000, 9000))
    (tmp_path / "huge.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\n"
        "endian: little\nencoding: raw\n\n"
    )
    PIL.Image.new("RGB", (4, 4)).save(tmp_path / "huge.bmp")
    with (tmp_path / "huge.bmp").open("r+b") as file:
        file.seek(18)
        file.write(struct.pack("<2i", 50_000, 50_000))
    for name in ("huge.nii", "huge.nrrd", "huge.bmp"):
        with pytest.raises(RadPathSegError, match="the limit is"):
            read_image(tmp_path / name)


@pytest.mark.parametrize(
    "ending", [".seg.nrrd", ".nii.gz", ".nii", ".mha", ".stl", ".html", ".csv"]
)
def test_a_full_disk_leaves_no_file(tmp_path, ending):
    result, limits = heart_result(), resource.getrlimit(resource.RLIMIT_FSIZE)
    result.save(tmp_path / "imports" / f"first{ending}")
    resource.setrlimit(
        resource.RLIMIT_FSIZE,
        (tmp_path.joinpath("imports", f"first{ending}").stat().st_size - 40, limits[1]),
    )
    try:
        with pytest.raises(RadPathSegError, match=r"cannot be written.*free space"):
            result.save(tmp_path / "full" / f"out{ending}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((tmp_path / "full").iterdir())


def test_a_folder_that_cannot_be_written_to_is_named(tmp_path):
    folder = tmp_path / "locked"
    if os.geteuid():
        folder.mkdir(0o500)
    else:  # Permissions do not stop root, but a file in the folder's place does.
        folder.touch()
    with pytest.raises(RadPathSegError, match=r"cannot be written.*may write to"):
        heart_result().save(folder / "out.nrrd")


def test_names_stay_text_in_tables_pages_and_headers(tmp_path):
    names = ("=cmd|' /C calc'!A0", "<script>alert(1)</script>", "two\nlines: $x$")
    labels = tuple(Label(n + 1, name, (9, 9, 9)) for n, name in enumerate(names))
    result = with_labels(heart_result(), replace(heart()[1], labels=labels))
    for name in ("a.csv", "a.html", "a.seg.nrrd"):
        result.save(tmp_path / name)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'" + names[0], *names[1:]]
    page = (tmp_path / "a.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert [x.name for x in read_layers(tmp_path / "a.seg.nrrd")[0].labels] == [
        *names[:2],
        "two lines: $x$",
    ]
