"""Fuzz every parser, guided by coverage: `pip install atheris`, then `python tests/fuzz.py --minutes 60`, on Linux.

A finding is any exception but InputError, an input that takes over 3 s of CPU, or one that takes over 512 MB.
The first input of each kind is saved, and the run goes on. `--replay FILE` runs a saved input again.
"""

import argparse
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, deque
from pathlib import Path

SLOW_SECONDS, HUGE_BYTES, LONGEST = 3, 2**29, 2**14
READERS = {"ply", "spz", "dot_splat", "spherical", "video", "tags", "gpano", "trajectory", "graph", "refine"}
READERS |= {"checkpoint", "spec", "text", "config", "walk", "posed"}  # the modules whose branches guide the search


class TooSlow(BaseException):
    """Not an Exception, so that no parser takes it for bad input."""


def _interrupt(*_):
    raise TooSlow


def _memory(field):
    """Bytes, from the kernel's account of this process."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


class Campaign:
    """An input's first byte chooses its parser."""

    def __init__(self, parsers, out, scratch, minutes):
        self.parsers, self.names, self.out, self.scratch = parsers, list(parsers), out, scratch
        self.runs, self.accepted, self.seconds, self.findings = Counter(), Counter(), Counter(), Counter()
        self.recent = {name: deque(parser.seeds, 200) for name, parser in parsers.items()}  # that were accepted
        self.start, self.minutes, self.reported = time.monotonic(), minutes, 0

    def mutate(self, data, most, seed):
        chance = random.Random(seed)
        if not data or chance.random() < 0.5:  # so that no parser starves, and most of an input is still right
            name = min(self.names, key=self.seconds.__getitem__)
            data = bytes([self.names.index(name)]) + chance.choice(
                chance.choice([self.parsers[name].seeds, self.recent[name]])
            )
        body = spoil(data[1:], chance) if chance.random() < 0.5 else atheris.Mutate(data[1:] or b"0", most)
        return (data[:1] + body)[:most]

    def run(self, data):
        if data:
            self.try_one(self.names[data[0] % len(self.names)], data[1:])
        elapsed = (time.monotonic() - self.start) / 60
        if elapsed > min(self.reported + 1, self.minutes):
            self.reported = elapsed
            (self.out / "summary.txt").write_text(self.summary(elapsed))
            if elapsed > self.minutes:
                print(self.summary(elapsed), flush=True)
                os._exit(bool(self.findings))  # libFuzzer never returns

    def try_one(self, name, data):
        before, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, SLOW_SECONDS)
                self.parsers[name](data, self.scratch)
                self.accepted[name] += 1
                self.recent[name].append(data)
            except InputError as error:
                if type(error.__cause__) is MemoryError:
                    raise
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
                if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > peak:
                    self.check_peak()
        except (Exception, TooSlow) as error:
            self.record(name, data, error)
        self.runs[name] += 1
        self.seconds[name] += time.process_time() - before

    def check_peak(self):
        taken = _memory("VmHWM") - _memory("VmRSS")
        if taken > HUGE_BYTES:
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
            raise MemoryError(f"{taken:,} bytes")

    def record(self, name, data, error):
        frames = traceback.extract_tb(error.__traceback__)
        last = [frames[0], *(frame for frame in frames if Path(frame.filename).stem in READERS | {"parsers"})][-1]
        kind = f"{name}.{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
        if kind not in self.findings:
            (self.out / kind).write_bytes(data)
            print(f"FOUND {kind}: {error!r:.200}", flush=True)
        self.findings[kind] += 1

    def summary(self, minutes):
        rows = [f"{'parser':18}{'runs':>12}{'accepted':>12}{'CPU s':>8}"]
        rows += [f"{n:18}{self.runs[n]:12,}{self.accepted[n]:12,}{self.seconds[n]:8.0f}" for n in self.names]
        rows += [f"{count:,} x {self.out / kind}" for kind, count in self.findings.items()]
        total = f"{self.runs.total():,} runs in {minutes:.1f} minutes ({time.process_time() / 60:.1f} of CPU)"
        return "\n".join([*rows, f"{total}: {len(self.findings)} finding(s)", ""])


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--minutes", type=float, default=1)
    options.add_argument("--out", type=Path, help="for findings, and inputs that a later run goes on from")
    options.add_argument("--replay", type=Path)
    asked = options.parse_args()
    out = asked.out or Path(tempfile.mkdtemp(prefix="panoroam-fuzz-"))
    (corpus := out / "corpus").mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=out))
    parsers = all_parsers(scratch)
    if asked.replay:
        return parsers[asked.replay.name.partition(".")[0]](asked.replay.read_bytes(), scratch)
    for index, parser in enumerate(parsers.values()):
        for number, seed in enumerate(parser.seeds):
            parser(seed, scratch)  # it must be accepted, and what it imports is not timed
            (corpus / f"seed-{index}-{number}").write_bytes(bytes([index]) + seed)
    room = _memory("VmSize") + 4 * HUGE_BYTES  # more than this fails at once, even if it would never be touched
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    signal.signal(signal.SIGPROF, _interrupt)
    print(f"Findings, and each minute a summary, go to {out}", flush=True)
    campaign = Campaign(parsers, out, scratch, asked.minutes)
    flags = [f"-max_len={LONGEST}", "-timeout=120", "-rss_limit_mb=0", "-verbosity=0", f"-artifact_prefix={out}/"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], campaign.run, custom_mutator=campaign.mutate)
    return atheris.Fuzz()


if __name__ == "__main__":
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_ARENA_MAX"], "1")
    import atheris
    from parsers import all_parsers, spoil

    from panoroam import InputError

    for name, module in list(sys.modules.items()):
        if name.startswith("panoroam.") and name.rpartition(".")[2] in READERS:
            owners = [module, *(value for value in vars(module).values() if isinstance(value, type))]
            for value in (value for owner in owners for value in vars(owner).values()):
                function = getattr(value, "__func__", value)
                if hasattr(function, "__code__") and function.__code__.co_filename == module.__file__:
                    atheris.instrument_func(function)
    main()
