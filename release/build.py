"""Builds the archive for Slicer's Install from file, or the repository for its extension index."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "RadPathSeg"
ENTRY = ROOT / "release" / f"{NAME}.json"
SHIPPED = (
    "DSSegment/DSSegment.py", "DRAHistology/DRAHistology.py", "radpathseg", "radpathseg_slicer",
    "training/radpathseg_training", "Resources",
)  # fmt: skip
INDEX_LIMIT_BYTES = 100 * 2**20


def write_archive(path: Path, slicer: str, macos_revision: str | None) -> None:
    """The layout that Slicer's own packaging gives a scripted extension."""
    top = NAME
    if macos_revision:
        top += f"/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(f"{top}/share/Slicer-{slicer}/{NAME}.s4ext", _description())
        archive.write(ROOT / "LICENSE.txt", f"{top}/share/Slicer-{slicer}/LICENSE.txt")
        for source in (ROOT / name for name in SHIPPED):
            for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
                if file.is_file() and "__pycache__" not in file.parts:
                    inside = file.relative_to(source.parent).as_posix()
                    archive.write(file, f"{top}/lib/Slicer-{slicer}/qt-scripted-modules/{inside}")


def write_repository(folder: Path, url: str) -> int:
    """The committed files as one commit. Returns the size of a clone, as the index counts it:
    every file, `.git` included, so each earlier copy of the weights would count too.
    """
    folder.mkdir(parents=True)
    _git(ROOT, "archive", "--output", str(folder / "tree.zip"), "HEAD")
    shutil.unpack_archive(folder / "tree.zip", folder)
    (folder / "tree.zip").unlink()
    example = json.loads(ENTRY.read_bytes())["scm_url"]
    for file in (folder / "CMakeLists.txt", folder / ENTRY.relative_to(ROOT)):
        file.write_bytes(file.read_bytes().replace(example.encode(), url.encode()))
    name, email = _git(ROOT, "log", "-1", "--format=%an%n%ae").splitlines()
    _git(folder, "init", "--quiet", "--initial-branch=main")
    _git(folder, "add", "--all")
    _git(folder, "-c", f"user.name={name}", "-c", f"user.email={email}", "commit", "-qm", "Release")
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _description() -> str:
    cmake = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    entry = json.loads(ENTRY.read_bytes())
    fields = {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": entry["scm_revision"]}
    fields |= {k.lower(): v for k, v in re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', cmake)}
    fields |= {"category": entry["category"], "build_subdirectory": ".", "enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def _git(folder: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", str(folder), *arguments], encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    archive = commands.add_parser("archive", help="write the archive for Install from file")
    archive.add_argument("-o", "--output", type=Path, default=Path("dist", f"{NAME}.zip"))
    archive.add_argument("--slicer", default="5.12", help="Slicer's major and minor version")
    archive.add_argument("--macos-revision", help="for a Mac: the revision in Help > About")
    repository = commands.add_parser("repository", help="write a repository with one commit")
    repository.add_argument("output", type=Path)
    repository.add_argument("--url", required=True, help="where it will be published")
    options = parser.parse_args()
    if options.output.exists():
        sys.exit(f"{options.output} exists already. Remove it, or choose another name.")
    if options.command == "archive":
        write_archive(options.output, options.slicer, options.macos_revision)
        print(f"Wrote {options.output}.")
    else:
        size = write_repository(options.output.resolve(), options.url.rstrip("/"))
        print(f"Wrote {options.output}: {size / 2**20:.0f} of the index's 100 MB.")
        if size > INDEX_LIMIT_BYTES:
            sys.exit("The extension index would refuse it. Make the models smaller.")


if __name__ == "__main__":
    main()
