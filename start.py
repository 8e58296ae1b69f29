"""Sets up .venv, then runs the tests or a radpathseg command in it.

python3 start.py demo
python3 start.py test
"""

import ctypes.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
TEST_LIBRARIES = {
    "EGL": "libegl1", "EGL_mesa": "libegl-mesa0", "GL": "libgl1", "xkbcommon": "libxkbcommon0",
    "dbus-1": "libdbus-1-3", "fontconfig": "libfontconfig1", "glib-2.0": "libglib2.0-0",
}  # fmt: skip
"""Qt and slicer-core need these on Linux. The values are Debian's and Ubuntu's packages."""


def install(extras: str) -> None:
    """Does nothing when the same requirements were installed before."""
    stamp = ENVIRONMENT / f"installed{extras}"
    wanted = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "radpathseg/requirements.txt")
    )
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    run(PYTHON, "-m", "pip", "install", "--quiet", TESTED_TORCH, "--editable", f"{ROOT}{extras}")
    stamp.write_bytes(wanted)


def install_test_libraries() -> None:
    if not shutil.which("apt-get"):
        return
    if missing := [p for name, p in TEST_LIBRARIES.items() if not ctypes.util.find_library(name)]:
        print(f"The tests need these system packages: {' '.join(missing)}", file=sys.stderr)
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        run(*apt, "update", "-qq")
        run(*apt, "install", "-qq", "-y", *missing, "libgl1-mesa-dri", "fonts-dejavu-core")


def run(*command: object, cwd: Path | None = None) -> None:
    if status := subprocess.call([str(word) for word in command], cwd=cwd):
        sys.exit(status)


def main(command: str = "--help", *arguments: str) -> None:
    if command == "test":
        install_test_libraries()
        install("[test]")
        run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *arguments, cwd=ROOT)
    else:
        install("")
        run(PYTHON, "-m", "radpathseg", command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
