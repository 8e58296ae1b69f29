"""Sets up .venv, then runs the tests or a radpathseg command in it.

python3 start.py demo
python3 start.py test
"""

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT, SLICERS_ENVIRONMENT = ROOT / ".venv", ROOT / ".venv-slicer"
NEWEST_PYTHON = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
"""The newest for which h5py and python-gdcm have builds."""
SLICERS_PYTHON = "3.12"
TESTED_TORCH = "torch==2.16.0"
NO_TESTS = 5
"""pytest's status where `-k` leaves one environment nothing to run."""
TEST_LIBRARIES = {
    "EGL": "libegl1", "EGL_mesa": "libegl-mesa0", "GL": "libgl1", "xkbcommon": "libxkbcommon0",
    "dbus-1": "libdbus-1-3", "fontconfig": "libfontconfig1", "glib-2.0": "libglib2.0-0",
}  # fmt: skip
"""Qt and slicer-core need these on Linux. The values are Debian's and Ubuntu's packages."""


def find_python(*versions: str) -> str:
    """The first of these versions that is installed."""
    for version in versions:
        # pyenv's launchers start only the version that is selected.
        selected = os.environ | {"PYENV_VERSION": version}
        for name, *options in ([f"python{version}"], ["py", f"-{version}"]):
            if program := shutil.which(name):
                command = [program, *options, "-c", "import sys; print(sys.executable)"]
                found = subprocess.run(command, env=selected, capture_output=True, text=True)
                if not found.returncode:
                    return found.stdout.strip()
    sys.exit(f"This needs Python {' or '.join(versions)}. Install it, and run this again.")


def install(environment: Path, extras: str, *versions: str) -> Path:
    """Returns the environment's Python. Does nothing when the same was installed before."""
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, base = environment / f"installed{extras}", environment / "base"
    wanted = TESTED_TORCH.encode() + b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "radpathseg/requirements.txt")
    )
    maker = find_python(*versions)
    if not base.exists() or base.read_bytes() != os.fsencode(maker):
        run(maker, "-m", "venv", "--clear", environment)
        base.write_bytes(os.fsencode(maker))
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {environment.name}. This takes a few minutes.", file=sys.stderr)
        pip = (python, "-m", "pip", "install", "--quiet", "--no-compile")
        run(*pip, TESTED_TORCH, "--editable", f"{ROOT}{extras}")
        stamp.write_bytes(wanted)
    return python


def install_newest(extras: str = "") -> Path:
    return install(ENVIRONMENT, extras, NEWEST_PYTHON, "3.13", SLICERS_PYTHON)


def install_slicers() -> Path:
    return install(SLICERS_ENVIRONMENT, "[test,slicer]", SLICERS_PYTHON)


def install_test_libraries() -> None:
    if not shutil.which("apt-get"):
        return
    if missing := [p for name, p in TEST_LIBRARIES.items() if not ctypes.util.find_library(name)]:
        print(f"The tests need these system packages: {' '.join(missing)}", file=sys.stderr)
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        run(*apt, "update", "-qq")
        run(*apt, "install", "-qq", "-y", *missing, "libgl1-mesa-dri", "fonts-dejavu-core")


def test(*arguments: str) -> None:
    """The engine runs on the newest libraries, and the modules on those that Slicer ships."""
    install_test_libraries()
    newest, slicers = install_newest("[test]"), install_slicers()
    pytest = ("-m", "pytest", "--numprocesses=2", "--dist=worksteal", *arguments)
    statuses = {
        subprocess.call([python, *pytest, "-m", marks], cwd=ROOT)
        for python, marks in ((newest, "not slicer"), (slicers, "slicer or both"))
    }
    sys.exit(max(statuses - {NO_TESTS}, key=abs, default=NO_TESTS))


def run(*command: object) -> None:
    if status := subprocess.call([str(word) for word in command]):
        sys.exit(status)


def main(command: str = "--help", *arguments: str) -> None:
    # Installing compiles nothing, so without this each process would compile torch again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if command == "test":
        test(*arguments)
    else:
        run(install_newest(), "-m", "radpathseg", command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
