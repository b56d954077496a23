"""A trainer as a program of its own, for `python -m`, `torchrun -m` and `accelerate launch -m`."""

import argparse
import logging
import sys

from ..core.base.errors import InputError
from ..core.base.notes import hearing_notes
from ..core.base.store import process_rank
from .loop import Trainer, train


def main(kind: type[Trainer]) -> None:
    parser = argparse.ArgumentParser(description=sys.modules[kind.__module__].__doc__)
    parser.add_argument("config", help="a TOML file, or `paper` or `tiny`")
    parser.add_argument("--out", required=True, help="the run's folder; a run that is there goes on")
    parser.add_argument("--data", help="the folder that the configuration's paths are in")
    parser.add_argument("--device", default="auto", help="auto or cpu")

    def progress(stage: str, done: int, total: int) -> None:
        if process_rank()[0] == 0 and done % max(1, total // 100) == 0:
            print(f"{stage}: {done} of {total}, in {process_rank()[1]} process(es)", file=sys.stderr, flush=True)

    try:
        with hearing_notes(lambda level, note: print(note, file=sys.stderr), logging.INFO):
            train(kind, **vars(parser.parse_args()), progress=progress)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
