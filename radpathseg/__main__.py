"""`python -m radpathseg`, which torchrun starts too."""

import sys

from radpathseg.cli import main

if __name__ == "__main__":
    sys.exit(main())
