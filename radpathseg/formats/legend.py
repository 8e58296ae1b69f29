"""What a label file's values mean, as our own files record it in their headers."""

import json
from dataclasses import asdict, dataclass, replace

from radpathseg.errors import RadPathSegError
from radpathseg.labels import Label, Region
from radpathseg.model.description import Description
from radpathseg.model.folder import bundled_ids, open_model
from radpathseg.segmentation import Segmentation
from radpathseg.strict import Strict, parse

FIELD = "radpathseg"
NIFTI_PREFIX = "RadPathSeg "


@dataclass(frozen=True)
class Legend(Strict):
    source: str = ""
    labels: tuple[Label, ...] = ()
    regions: tuple[Region, ...] = ()
    objects: bool = False

    @classmethod
    def of(cls, segmentation: Segmentation) -> "Legend":
        s = segmentation
        return cls(s.source, s.labels, s.regions, s.objects)

    @classmethod
    def of_model(cls, model: Description) -> "Legend":
        return cls(model.id, model.labels, model.regions, model.finds_objects)

    @classmethod
    def from_header(cls, fields: dict[str, str]) -> "Legend":
        """NIfTI has room only for the model's id, which tells the rest for a bundled model."""
        if FIELD in fields:
            try:
                return parse(cls, json.loads(fields[FIELD]), "The label file's legend")
            except ValueError:
                raise RadPathSegError(
                    "The label file's legend is damaged. Write it again."
                ) from None
        described = fields.get("descrip", "")
        model = described.removeprefix(NIFTI_PREFIX)
        if model != described and model in bundled_ids():
            return cls.of_model(open_model(model).description)
        return cls()

    def applied(self, segmentation: Segmentation) -> Segmentation:
        return replace(segmentation, **vars(self))

    def __str__(self) -> str:
        return json.dumps(asdict(self))
