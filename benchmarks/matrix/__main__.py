"""python -m benchmarks.matrix DATA measures some rows of the matrix again."""

import argparse
from pathlib import Path

from tidegraph.pipelines.models import MODELS

from . import PARTS, measure, print_tables
from .inputs import AWKWARD, LOGS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.matrix")
    parser.add_argument("data", type=Path, help="the folder of logs")
    parser.add_argument("--logs", nargs="+", choices=[*LOGS, *AWKWARD], default=LOGS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=PARTS, help="none only prints the tables"
    )
    measure(**vars(parser.parse_args()))
    print_tables()
