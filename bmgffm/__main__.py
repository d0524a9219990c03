"""`python -m bmgffm` is the command line."""

import sys

from bmgffm.cli import main

if __name__ == "__main__":
    sys.exit(main())
