"""Runs a command, then again in the same process unless it was slow. Prints the second run's seconds last.

OUT in an argument becomes a folder of each run's own.
"""

import sys
import time

from panoroam.cli.commands import app

SLOW = 25  # seconds, beside which start-up no longer shows

if __name__ == "__main__":
    folder, *arguments = sys.argv[1:]
    taken = []
    while len(taken) < 2 and sum(taken) < SLOW:
        start = time.perf_counter()
        if status := app([part.replace("OUT", f"{folder}/{len(taken)}") for part in arguments], standalone_mode=False):
            sys.exit(status)
        taken.append(time.perf_counter() - start)
    print(f"\n{sum(taken[1:])}")
