"""`python -m specflow`."""

import sys

from specflow.cli import program

sys.exit(program())
