"""DICOM folders as scanners export them, and the segmentations and reports that we write."""

from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from dicom_files import enhanced, save, slices_of
from helpers import abdomen, agreement, brain, heart, heart_labels
from radpathseg import RadPathSegError, evaluate, segment
from radpathseg.errors import SeveralSeries
from radpathseg.formats.reading import read_image
from radpathseg.geometry import Geometry

SMALL = np.s_[10:22, 30:70, 40:91]


def small():
    return abdomen().cropped(SMALL)


def assert_same(image, expected):
    assert np.array_equal(image.array, expected.array)
    assert image.geometry.same_grid(expected.geometry)


def tilted(image, degrees=20):
    matrix, angle = image.geometry.ijk_to_ras.copy(), np.radians(degrees)
    matrix[:3, 1] = matrix[1, 1] * np.array([0, np.cos(angle), np.sin(angle)])
    return replace(image, geometry=Geometry(image.array.shape, matrix))


def test_a_series_among_scouts_reports_and_litter_is_found(tmp_path):
    scout = slices_of(small(), number=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:2]
    monitoring = slices_of(small(), number=3, description="Bolus tracking")[:1]
    series = slices_of(small())
    save(tmp_path / "study" / "a", [*series, *scout, *monitoring])
    save(tmp_path / "study" / "copy", series[:3])
    (tmp_path / "study" / "README.TXT").write_text("Exported by a PACS")
    assert_same(read_image(tmp_path / "study"), small())


def test_one_file_stands_for_its_series(tmp_path):
    save(tmp_path, slices_of(small()))
    assert_same(read_image(next(tmp_path.iterdir())), small())


@pytest.mark.parametrize(
    "syntax",
    [
        uid.RLELossless,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        "JPEGLosslessProcess14_1",
        "JPEG2000Lossless",
        "JPEGLSLossless",
    ],
)
def test_compressed_series(tmp_path, syntax):
    import gdcm

    series = slices_of(small())
    for d in series:
        if syntax == uid.RLELossless:
            d.compress(syntax)
        elif isinstance(syntax, uid.UID):
            d.file_meta.TransferSyntaxUID = syntax
    save(tmp_path, series)
    for path in tmp_path.iterdir() if not isinstance(syntax, uid.UID) else ():
        reader, change, writer = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_same(read_image(tmp_path), small())


def test_files_without_a_preamble(tmp_path):
    for n, d in enumerate(slices_of(small())):
        del d.file_meta
        d.save_as(tmp_path / f"I{n}", implicit_vr=True, little_endian=True)
    assert_same(read_image(tmp_path), small())


def test_several_series_are_listed_and_can_be_chosen(tmp_path):
    other = replace(small(), array=small().array + 5)
    save(tmp_path, slices_of(small()) + slices_of(other, number=7, description="Venous"))
    with pytest.raises(SeveralSeries, match=r"(?s)--series 2 .*Abdomen.*--series 7 .*Venous"):
        read_image(tmp_path)
    for choice in ("7", "Venous"):
        assert_same(read_image(tmp_path, choice), other)


def test_missing_slices_are_named(tmp_path):
    series = slices_of(small())
    save(tmp_path, series[:4] + series[6:])
    with pytest.raises(
        RadPathSegError, match=r"2 slice\(s\) are missing between z = 52.0 and 64.0"
    ):
        read_image(tmp_path)


@pytest.mark.parametrize("end", [0, 5, -1])
@pytest.mark.parametrize("kept", [600, -100])
def test_a_truncated_slice_is_never_left_out_silently(tmp_path, end, kept):
    series = slices_of(small())
    save(tmp_path, series)
    path = tmp_path / f"IM{series[end].SOPInstanceUID[-12:]}"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(RadPathSegError, match=r"again"):
        read_image(tmp_path)


def test_a_tilted_gantry_keeps_each_voxels_place(tmp_path):
    assert_same(read_image(save(tmp_path, slices_of(tilted(small())))), tilted(small()))


@pytest.mark.parametrize("series_per_slice", [False, True])
def test_a_cine_is_sorted_by_place_and_time(tmp_path, series_per_slice):
    frames = [heart(0, c)[0].cropped(np.s_[0:9, 70:100, 70:100]) for c in (0, 0.5, 1)]
    uids = [uid.generate_uid() for _ in range(9)]
    for t, frame in enumerate(frames):
        series = slices_of(frame, "MR", description="cine SAX", TriggerTime=90 * t)
        for k, d in enumerate(series):
            d.SeriesInstanceUID = uids[k * series_per_slice]
        save(tmp_path, series)
    assert np.array_equal(read_image(tmp_path).array, np.stack([f.array for f in frames], -1))


def test_brain_sequences_are_assigned_by_their_tags(tmp_path):
    tags = [
        ("t2_tirm_tra_dark-fluid", {}),
        ("t1_mprage", {}),
        ("t1_mprage", {"ContrastBolusAgent": "Gd"}),
        ("t2_tse", {}),
    ]
    for n, (image, (name, more)) in enumerate(zip(brain(), tags, strict=True)):
        save(tmp_path, slices_of(image, "MR", 9 - n, name, **more))
    result = segment(tmp_path, "brain-tumor-mri")
    assert all(map(np.array_equal, result.image.channels, (image.array for image in brain())))


def frames_by_hand(path, image):
    """Reads a SEG with pydicom alone: each frame's bits go to the slice at its position."""
    seg, labels = pydicom.dcmread(path), np.zeros(image.array.shape, np.uint8)
    for pixels, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        place = np.multiply(group.PlanePositionSequence[0].ImagePositionPatient, (-1, -1, 1))
        k, j, i = image.geometry.to_kji(place).round().astype(int)
        assert j == i == 0
        about = seg.SegmentSequence[
            group.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1
        ]
        labels[k][pixels > 0] = int(about.TrackingID.split()[-1])
    return seg, labels


@pytest.mark.parametrize("kind", ["plain", "tilted", "enhanced"])
def test_a_ct_series_becomes_a_seg_with_the_same_voxels(tmp_path, kind):
    image = abdomen().cropped(np.s_[0:48, 0:111, 0:143])  # Frames that do not end on a byte.
    image = tilted(image) if kind == "tilted" else image
    series = slices_of(image)
    series = [enhanced(series)] if kind == "enhanced" else series
    outputs = [tmp_path / name for name in ("organs.sr.dcm", "organs.seg.nrrd")]
    result = segment(save(tmp_path / "ct", series), "abdomen-ct", outputs)
    assert_same(result.image, image)
    seg, labels = frames_by_hand(tmp_path / "organs.dcm", image)
    assert (labels == 6).any() and np.array_equal(labels, result.array)
    assert np.array_equal(labels, sitk.GetArrayFromImage(sitk.ReadImage(outputs[1])))
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == series[0].SeriesInstanceUID
    assert seg.PatientName == "Müller^Test"
    liver = next(s for s in seg.SegmentSequence if s.SegmentLabel == "liver")
    assert liver.SegmentedPropertyTypeCodeSequence[0].CodeValue == "10200004"
    assert "abdomen-ct" in liver.SegmentAlgorithmName
    scores = evaluate(tmp_path / "organs.dcm", outputs[1])
    assert {row["dice"] for row in scores if row["status"] != "not present"} == {1}

    report = highdicom.sr.srread(outputs[0])
    groups = report.content.get_volumetric_roi_measurement_groups()
    volumes = {g.finding_type.value: g.get_measurements()[0].value for g in groups}
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    voxel_ml = abs(np.linalg.det(image.geometry.steps_kji)) / 1000
    assert volumes["10200004"] == pytest.approx((labels == 6).sum() * voxel_ml, rel=1e-4)
    assert groups[0].referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID


def test_a_series_that_an_anonymiser_emptied_still_gets_a_seg(tmp_path):
    save(tmp_path / "mr", slices_of(heart()[0], "MR"))
    for path in (tmp_path / "mr").iterdir():
        d = pydicom.dcmread(path)
        d.SOPClassUID = d.StudyInstanceUID = d.SeriesInstanceUID = d.FrameOfReferenceUID = ""
        d.save_as(path)
    segment(tmp_path / "mr", "cardiac-mri", tmp_path / "a.sr.dcm")
    assert np.array_equal(frames_by_hand(tmp_path / "a.dcm", heart()[0])[1], heart_labels())


def test_mr_from_dicom_gives_the_labels_of_the_array(tmp_path):
    result = segment(save(tmp_path, slices_of(heart()[0], "MR")), "cardiac-mri")
    assert agreement(result.array, heart_labels()) == 1


def test_a_seg_needs_a_series_to_cite(tmp_path):
    with pytest.raises(RadPathSegError, match="not read from a DICOM"):
        segment(heart()[0], "cardiac-mri", [tmp_path / "a.nrrd", tmp_path / "a.dcm"])
    assert not list(tmp_path.iterdir())
