"""The commands' arguments and help."""

import argparse
import re

from radpathseg import NOTICE, __version__


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="radpathseg", description=f"Segments CT, MRI and H&E images. {NOTICE}"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    demo = command("demo", "run both networks on built-in phantoms")
    demo.add_argument("-o", "--output", metavar="DIR", help="default: a new folder radpathseg-demo")

    models = command("models", "list the bundled models, or show one model's card")
    models.add_argument("model", nargs="?", metavar="ID|DIR")

    segment = command("segment", "segment one case")
    segment.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a file or DICOM folder; several are channels"
    )
    segment.add_argument(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="OUT",
        help="repeatable; .seg.nrrd .nii.gz .nrrd .mha .png .geojson "
        ".dcm .sr.dcm .stl .gltf .csv .html",
    )
    _model_arguments(segment)
    segment.add_argument(
        "--series",
        action="append",
        default=[],
        help="which series of a DICOM folder; one for each channel",
    )
    segment.add_argument(
        "--register", action="store_true", help="register the channels rigidly to the first"
    )

    batch = command("batch", "segment every case in a folder")
    batch.add_argument("folder", metavar="FOLDER")
    batch.add_argument("-o", "--output", required=True, metavar="DIR")
    _model_arguments(batch)
    batch.add_argument("--truth", metavar="FOLDER", help="label files to score against")
    batch.add_argument(
        "--shard", type=_shard, default=(1, 1), metavar="I/N", help="do the Ith of N parts, from 1"
    )
    batch.add_argument(
        "--format", default="", metavar="ENDING", help="of the results; default .seg.nrrd"
    )

    evaluate = command("evaluate", "score labels against ground truth")
    evaluate.add_argument("prediction", metavar="PREDICTION")
    evaluate.add_argument("truth", metavar="TRUTH")
    evaluate.add_argument(
        "--json", action="store_true", help="print a JSON list with a row for each label"
    )
    evaluate.add_argument(
        "--model", metavar="ID|DIR", help="names the labels, where the file does not"
    )
    _scale_argument(evaluate)

    train = command("train", "train or fine-tune a model")
    train.add_argument("data", metavar="DATA")
    train.add_argument("-o", "--output", required=True, metavar="DIR")
    train.add_argument(
        "--recipe", metavar="NAME", help="a bundled recipe or a TOML file; join several with +"
    )
    train.add_argument("--minutes", type=float, metavar="N", help="fit the run to this time")
    train.add_argument("--from", dest="start_from", metavar="ID|DIR", help="fine-tune this model")
    train.add_argument("--resume", action="store_true", help="continue the run in DIR")
    train.add_argument("--fold", type=int, metavar="K", help="validate on fold K, from 0")
    train.add_argument("--set", dest="settings", action="append", default=[], metavar="KEY=VALUE",
                       help="change one setting, such as schedule.batch=4")  # fmt: skip
    train.add_argument(
        "--prepare-only", action="store_true", help="check, plan and cache; train with --resume"
    )
    _device_argument(train)

    command("doctor", "report versions, device, memory and the models' checksums")
    return parser


def _model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="ID|DIR")
    parser.add_argument(
        "--quality",
        choices=("fast", "best"),
        default="fast",
        help="best adds overlap and mirroring",
    )
    _device_argument(parser)
    _scale_argument(parser)


def _device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")


def _scale_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mpp", type=float, metavar="MICRONS", help="a picture's microns per pixel"
    )


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not like 2/8")
    return int(match[1]), int(match[2])
