"""Writes volumes as DICOM series, in the ways that scanners do."""

import copy

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

CLASSES = {"CT": uid.CTImageStorage, "MR": uid.MRImageStorage}
STUDY, FRAME_OF_REFERENCE = uid.generate_uid(), uid.generate_uid()


def slices_of(image, modality="CT", number=2, description="Abdomen", **tags):
    """A data set for each slice."""
    series = uid.generate_uid()
    steps = image.geometry.steps_kji * (-1, -1, 1)
    spacing = image.geometry.spacing_mm_kji
    intercept = -1024 if modality == "CT" else 0
    datasets = []
    for k, plane in enumerate(image.array):
        d = Dataset()
        d.file_meta = FileMetaDataset()
        d.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        d.SpecificCharacterSet = "ISO_IR 100"
        d.SOPClassUID, d.SOPInstanceUID, d.Modality = (
            CLASSES[modality],
            uid.generate_uid(),
            modality,
        )
        d.PatientName, d.PatientID = "Müller^Test", "ID-4711"
        d.StudyInstanceUID, d.SeriesInstanceUID = STUDY, series
        d.FrameOfReferenceUID, d.PositionReferenceIndicator = FRAME_OF_REFERENCE, ""
        d.SeriesNumber, d.SeriesDescription, d.InstanceNumber = (
            number,
            description,
            len(image.array) - k,
        )
        d.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
        position = image.geometry.to_ras(np.array([k, 0, 0])) * (-1, -1, 1)
        d.ImagePositionPatient = position.round(4).tolist()
        d.ImageOrientationPatient = (
            np.r_[steps[2] / spacing[2], steps[1] / spacing[1]].round(8).tolist()
        )
        d.PixelSpacing, d.SliceThickness = np.round(spacing[1:], 6).tolist(), round(spacing[0], 4)
        d.set_pixel_data(
            (plane - intercept).astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False
        )
        d.RescaleSlope, d.RescaleIntercept = 1, intercept
        d.update(tags)
        datasets.append(d)
    return datasets


def save(folder, datasets):
    """Without endings, under names that say nothing about the order."""
    folder.mkdir(parents=True, exist_ok=True)
    for d in datasets:
        d.save_as(folder / f"IM{d.SOPInstanceUID[-12:]}", enforce_file_format=True)
    return folder


def enhanced(datasets):
    """The slices as one enhanced multi-frame CT, in shuffled order."""

    def item(**tags):
        d = Dataset()
        d.update(tags)
        return [d]

    datasets = [datasets[n] for n in np.random.default_rng(0).permutation(len(datasets))]
    d = copy.deepcopy(datasets[0])
    d.SOPClassUID = uid.EnhancedCTImageStorage
    d.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=d.ImageOrientationPatient),
        PixelMeasuresSequence=item(PixelSpacing=d.PixelSpacing, SliceThickness=d.SliceThickness),
        PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=d.RescaleIntercept),
    )
    d.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=s.ImagePositionPatient))[0]
        for s in datasets
    ]
    for key in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        delattr(d, key)
    d.set_pixel_data(np.stack([s.pixel_array for s in datasets]), "MONOCHROME2", 16)
    return d
