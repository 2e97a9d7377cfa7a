"""`python -m jgraphatk` is the `jgraphatk` command."""

import sys

from jgraphatk.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
