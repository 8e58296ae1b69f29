"""One self-contained HTML page for a case or a cohort."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from radpathseg import NOTICE, __version__
from radpathseg.cohort.summary import summarise
from radpathseg.formats.tables import shown
from radpathseg.metrics.rows import as_records
from radpathseg.model.card import card_text
from radpathseg.model.description import Description
from radpathseg.report.pictures import data_uri, dice_plot
from radpathseg.report.record import CaseRecord

MAX_PICTURED_CASES = 200
SHOWN_SCORES = (
    "name", "status", "dice", "hd95", "surface_dice", "unit", "size_predicted", "size_true",
    "size_unit", "object_f1", "object_dice", "lesion_dice",
)  # fmt: skip


def cohort_page(records: Sequence[CaseRecord], model: Description, expected: int = 0) -> str:
    """Failures come first, then the lowest Dice, or without truth the most doubt."""
    ordered = sorted(
        records, key=lambda r: (not r.error, 2 if r.dice is None else r.dice, -r.doubt)
    )
    rows = [row for record in records for row in record.rows]
    dice = defaultdict(list)
    for row in rows:
        if row.dice is not None:
            dice[row.name].append(row.dice)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    templates.filters["shown"] = shown
    templates.filters["scores"] = lambda own: [
        {key: record[key] for key in SHOWN_SCORES if key in record} for record in as_records(own)
    ]
    return templates.get_template("page.html").render(
        records=ordered,
        pictured=MAX_PICTURED_CASES,
        waiting=max(expected - len(records), 0),
        summary=summarise(rows) if len(records) > 1 else [],
        plot=data_uri(dice_plot(dice)) if dice and len(records) > 1 else "",
        model=model,
        card=card_text(model),
        notice=NOTICE,
        version=__version__,
    )
