"""The command line. Parsing imports nothing heavy, so that `--help` answers at once."""

import sys
from collections.abc import Sequence

from radpathseg.cli.arguments import build_parser
from radpathseg.errors import RadPathSegError
from radpathseg.tuning import tune_process

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # A console may lack a name's characters.
    tune_process()
    from radpathseg.cli import commands

    try:
        return getattr(commands, options.command)(options) or 0
    except RadPathSegError as error:
        message = str(error)
    except MemoryError:
        message = "The memory ran out. Close other programs, or give a smaller image."
    except OSError as error:
        message = f"{error}. Check the path, its permissions and the free space."
    except KeyboardInterrupt:
        print("radpathseg: interrupted.", file=sys.stderr)
        return INTERRUPTED
    print(f"radpathseg: {message}", file=sys.stderr)
    return 1
