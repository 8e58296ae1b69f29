"""Segments a folder of cases, so that a run can be killed, repeated or split at any point.

Each case has a result file and a record. The record is written first and names the result's
checksum, so a case is finished exactly when both are there.
"""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from radpathseg import __version__
from radpathseg.cohort.cases import RECORDS_FOLDER, Case, find_cases, find_truth
from radpathseg.cohort.summary import write_tables
from radpathseg.errors import Cancelled, RadPathSegError
from radpathseg.files import remove_partial_files, stem, whole_file, write_text
from radpathseg.formats.reading import read_layers
from radpathseg.formats.writing import FORMATS, AnyResult, write
from radpathseg.inputs import Inputs, kind_of_inputs, read_inputs
from radpathseg.model.description import Card
from radpathseg.model.folder import Model
from radpathseg.progress import Progress, part
from radpathseg.report.record import CaseRecord, case_record, read_record, record_path
from radpathseg.result import Options, Result
from radpathseg.strict import to_json

DEFAULT_ENDINGS = {
    "volume": ".seg.nrrd",
    "picture": ".seg.nrrd",
    "cine": ".nii.gz",
    "large slide": ".geojson",
}
SUMMARY_FILES = ("results.csv", "summary.csv", "report.html")


@dataclass(frozen=True)
class Batch:
    folder: Path
    model: Model
    output: Path
    truth: Path | None = None
    ending: str = ""
    device: str = "auto"
    microns_per_pixel: float | None = None
    options: Options = field(default_factory=Options)

    def run(self, shard: tuple[int, int], progress: Progress) -> list[CaseRecord]:
        """Returns the records of this shard. The tables cover every shard that has run so far."""
        number, count = shard
        if not 1 <= number <= count:
            raise RadPathSegError(f"There is no shard {number}/{count}. Shards count from 1 to N.")
        cases = find_cases(self.folder, self.model.description)
        truths = find_truth(self.truth, cases) if self.truth else {}
        self._claim_output()
        own = cases[number - 1 :: count]
        prints = {case.name: self._fingerprint(case, truths.get(case.name, ())) for case in own}
        todo = [case for case in own if not self._is_current(case, prints[case.name])]
        if count == 1:
            for folder in (self.output, self.output / RECORDS_FOLDER):
                remove_partial_files(folder)
        with ThreadPoolExecutor(1) as reader:
            ahead = [reader.submit(self._read, case) for case in todo[:1]]
            for n, case in enumerate(todo):
                reading = ahead.pop()
                ahead += [reader.submit(self._read, later) for later in todo[n + 1 : n + 2]]
                stage = part(
                    progress, n / len(todo), (n + 1) / len(todo), f"Case {n + 1} of {len(todo)}. "
                )
                stage("Reading", 0)
                self._run_case(
                    case, reading.result(), truths.get(case.name), prints[case.name], stage
                )
        records = {c.name: r for c in cases if (r := read_record(self.output, c.name))}
        write_tables(self.output, list(records.values()), self.model.description, len(cases))
        return [records[case.name] for case in own]

    def current_record(self, case: Case) -> CaseRecord | None:
        current = self._is_current(case, self._fingerprint(case, ()))
        return read_record(self.output, case.name) if current else None

    def ensure(self, case: Case, progress: Progress) -> CaseRecord:
        """Segment one case without truth, unless that is done."""
        if record := self.current_record(case):
            return record
        self._claim_output()
        self._run_case(case, self._read(case), None, self._fingerprint(case, ()), progress)
        return read_record(self.output, case.name) or CaseRecord(case.name, "Its record is lost.")

    def _claim_output(self) -> None:
        endings = {e for formats in FORMATS.values() for e in formats} - {".sr.dcm"}
        if self.ending and self.ending not in endings:
            raise RadPathSegError(
                f"There is no format '{self.ending}'. Choose from {', '.join(sorted(endings))}."
            )
        if self.output.resolve() == self.folder.resolve():
            raise RadPathSegError(
                "The results would mix with the images. Choose another output folder."
            )
        ours = (self.output / RECORDS_FOLDER).is_dir()
        if not ours and (taken := [n for n in SUMMARY_FILES if (self.output / n).exists()]):
            raise RadPathSegError(
                f"{self.output / taken[0]} exists already. Choose another folder."
            )
        try:
            (self.output / RECORDS_FOLDER).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RadPathSegError(
                f"{self.output} cannot be made: {error.strerror}. Choose another folder."
            ) from None

    def _fingerprint(self, case: Case, truth: Sequence[Path]) -> str:
        """Changes when an input, the truth, the model or a setting does."""
        files = [
            f for p in (*case.paths, *truth) for f in (sorted(p.rglob("*")) if p.is_dir() else [p])
        ]
        stamps = [
            (f.name, s.st_size, s.st_mtime_ns) for f in files if f.is_file() for s in [f.stat()]
        ]
        model = replace(self.model.description, card=Card())
        settings = (
            model,
            self.options,
            self.ending,
            self.microns_per_pixel,
            bool(self.truth),
            __version__,
        )
        return hashlib.sha256(repr((stamps, settings)).encode()).hexdigest()

    def _is_current(self, case: Case, fingerprint: str) -> bool:
        record = read_record(self.output, case.name)
        if record is None or record.error or record.fingerprint != fingerprint:
            return False
        path = self.output / record.file
        return path.is_file() and _checksum(path) not in record.earlier_sha256

    def _read(self, case: Case) -> Inputs | Exception:
        try:
            return read_inputs(case.paths, self.model.description, self.microns_per_pixel)
        except Exception as error:
            return error

    def _run_case(
        self,
        case: Case,
        inputs: Inputs | Exception,
        truth: list[Path] | None,
        fingerprint: str,
        progress: Progress,
    ) -> None:
        from radpathseg import engine

        predictor = engine.loaded(self.model, self.device)
        before = read_record(self.output, case.name) or CaseRecord(case.name)
        ours = tuple(filter(None, (before.sha256, *before.earlier_sha256)))
        try:
            if isinstance(inputs, Exception):
                raise inputs
            kind = kind_of_inputs(inputs, predictor.description)
            if self.ending and self.ending not in FORMATS[kind]:
                raise RadPathSegError(f"{self.ending} cannot hold the result for a {kind}.")
            path = self.output / (case.name + (self.ending or DEFAULT_ENDINGS[kind]))
            if path.name in SUMMARY_FILES or (path.exists() and _checksum(path) not in ours):
                raise RadPathSegError(
                    f"{path.name} is out of date, but it was edited or is not from this batch, "
                    "so it is kept. Move it away to segment the case again."
                )
            result = engine.run(predictor, inputs, self.options, progress)
            record = self._scored(case, result, truth)
            with whole_file(path, replace=True) as draft:
                write(draft, result)
                checksum = _checksum(draft)
                earlier = tuple(n for n in ours if n != checksum)[:4]
                self._save(
                    replace(
                        record,
                        file=path.name,
                        sha256=checksum,
                        earlier_sha256=earlier,
                        fingerprint=fingerprint,
                    )
                )
        except Cancelled:
            raise
        except Exception as error:  # Whatever is wrong with one case, the others go on.
            text = (
                str(error)
                if isinstance(error, RadPathSegError)
                else f"{type(error).__name__}: {error}"
            )
            self._save(CaseRecord(case.name, error=text, earlier_sha256=ours))

    def _scored(self, case: Case, result: AnyResult, truth: list[Path] | None) -> CaseRecord:
        """A case whose truth is at fault keeps its labels, and has an error too."""
        try:
            if truth is None:
                return case_record(case.name, result)
            if len(truth) != 1 or not isinstance(result, Result):
                found = ", ".join(path.name for path in truth) or "none"
                raise RadPathSegError(
                    f"It needs one label file of its name to be scored, and has {found}."
                )
            return case_record(case.name, result, read_layers(truth[0]), stem(truth[0]))
        except RadPathSegError as error:
            return replace(case_record(case.name, result), error=f"Not scored. {error}")

    def _save(self, record: CaseRecord) -> None:
        write_text(record_path(self.output, record.name), to_json(record), replace=True)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
