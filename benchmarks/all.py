"""Time every command and node beside its baseline, and print the table of docs/benchmarks.md.

Each part runs in a process of its own, and its rows are kept, so a second call does only what is left.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import asdict
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
# Each part's sizes, in the order of the table. Those in capitals are slow, and run only when asked for.
PARTS = {
    "start": "small",
    "fit": "small usual LARGE",
    "gpu-counts": "usual",
    "projections": "small usual large",
    "files": "small usual large",
    "plan": "small usual large",
    "scene": "small usual LARGE",
    "demo": "small USUAL",
    "render": "small usual large",
    "export-spz": "small usual large",
    "export-glb": "small usual LARGE",
    "export-page": "small usual LARGE",
    "export-fewer": "small USUAL LARGE",
    "export-mesh": "small USUAL LARGE",
    "export-dataset": "small USUAL LARGE",
    "lift": "small USUAL LARGE",
    "grow": "small USUAL LARGE",
    "sharpen": "small USUAL LARGE",
    "pano": "small",
    "video": "small",
    "data-walks": "small USUAL LARGE",
    "data-footage": "small USUAL LARGE",
    "data-pairs": "small",
    **{f"train-{name}": "small" for name in ("preview", "refine", "self-forcing", "inpaint")},
    "eval-video": "small USUAL LARGE",
    "eval-scene": "small USUAL LARGE",
    **{f"eval-{name}": "small" for name in ("presets", "trajectories", "autoencoder", "prompts")},
    "eval-ablations": "SMALL",
    "doctor": "small",
    "models": "small",
    "nodes": "small USUAL LARGE",
    "compositors": "small USUAL LARGE",
    "poses": "SMALL USUAL LARGE",
    "sharpening": "USUAL LARGE",
    "depth": "USUAL",
    "presets": "USUAL",
    "standard": "USUAL",
    "networks": "SMALL USUAL",
}
# A part's module and function. The others are commands.
HOMES = {
    "start": "commands.start_up",
    "fit": "fitting.rows",
    "compositors": "fitting.compositors",
    "presets": "fitting.presets",
    "gpu-counts": "gpu_counts.rows",
    "poses": "lift.rows",
    "sharpening": "sharpen.rows",
    "networks": "video.rows",
    **{name: f"{name}.rows" for name in ("projections", "files", "nodes", "depth", "standard")},
}
SIZES = "small", "usual", "large"
ON_A_GPU = {
    "fit/usual": "Fitting through Triton, beside gsplat's loop",
    "standard/usual": "The `standard` preset with full-size networks",
    "networks/usual": "Video at full size, beside diffusers",
}


def work(key, device, folder):
    """In a part's own process."""
    from panoroam.core.base.device import choose_device

    name, size = key.split("/")
    module, function = HOMES.get(name, "commands.rows").split(".")
    rows = getattr(import_module(module), function)(size, choose_device(device), folder, *[name] * (name not in HOMES))
    (folder / "rows.json").write_text(json.dumps([asdict(row) for row in rows]), "utf-8")


def describe(device):
    from panoroam.core.base.device import choose_device
    from panoroam.core.jobs.report import hardware, versions

    info, chosen, found = Path("/proc/cpuinfo"), choose_device(device), versions()
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    cpu = names[0].partition(": ")[2] if names else platform.processor()
    gpu = hardware(chosen) if chosen.type == "cuda" else "no GPU"
    libraries = ", ".join(f"{name} {found[name]}" for name in ("python", "torch", "numba"))
    return f"{cpu}, {os.environ['OMP_NUM_THREADS']} thread(s), {gpu}, {platform.system()}; {libraries}"


def confine(cores):
    """To the idlest cores, with the processes that this one starts. Affinity holds Embree, OpenCV and the codecs."""
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(cores))
    if hasattr(process := psutil.Process(), "cpu_affinity"):
        busy = psutil.cpu_percent(0.5, percpu=True)
        process.cpu_affinity(sorted(process.cpu_affinity(), key=busy.__getitem__)[:cores])


def measure(key, device, folder):
    """A part's rows; or None, once its error has been shown."""
    path = os.pathsep.join([str(HERE.parent / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
    variables = os.environ | {"PYTHONPATH": path, "NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    if key.startswith("gpu-counts"):
        variables["TRITON_INTERPRET"] = "1"
    command = [sys.executable, __file__, "--work", key, "--device", device, "--folder", str(folder)]
    done = subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        print(done.stderr.decode(errors="replace")[-3000:], file=sys.stderr)
        return None
    return json.loads((folder / "rows.json").read_text("utf-8"))


def figure(value):
    return (
        "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"
    )


def line(key, row):
    """Ratios are of the warm time, or of the cold one where there is no other."""
    own, cells = row["warm"] or row["cold"], [row["name"], row["given"], figure(row["cold"]), figure(row["warm"])]
    cells.append("" if row["peak"] is None else f"{row['peak'] / 1e9:.2f}")
    for kind, power in ("baseline", 1), ("limit", -1):
        name, taken = row[kind] or (None, None)
        cells += (
            [f"{name}: {figure(taken)}", f"{figure((taken / own) ** power)}\N{MULTIPLICATION SIGN}"]
            if name
            else ["", ""]
        )
    return f"| {' | '.join([*cells, row['note'], f'`{key}`'])} |"


def table(results, machine):
    heads = "What", "Input", "Cold, s", "Warm, s", "Peak, GB", "Baseline, s", "Speed-up", "Limit, s", "Over it", "Note"
    lines, missing = [f"{machine}.", "", f"| {' | '.join(heads)} | Part |", "|---" * (len(heads) + 1) + "|"], []
    for name, sizes in PARTS.items():
        keys = [f"{name}/{size}" for size in sizes.lower().split()]
        rows = [(key, row) for key in keys for row in results.get(key, [])]
        names = [row["name"] for _, row in rows]
        lines += (line(*pair) for pair in sorted(rows, key=lambda pair: names.index(pair[1]["name"])))
        if left := [key.partition("/")[2] for key in keys if key not in results]:
            missing.append(f"`{name}` ({', '.join(left)})")
    if "no GPU" in machine:
        lines += [f"| {what} | a GPU |{' |' * 7} **unmeasured** | `{key}` |" for key, what in ON_A_GPU.items()]
    return "\n".join(lines + [f"\nNot run: {', '.join(missing)}."] * bool(missing))


def chosen_parts(patterns, gpu):
    """Sizes go from the smallest, so that a run which is cut short has a row for everything."""
    for size in SIZES:
        for name, sizes in PARTS.items():
            key, usual = f"{name}/{size}", size in sizes.split()
            if size not in sizes.lower().split() or (key == "networks/usual" and not gpu):
                continue
            asked = any(fnmatch(key, pattern) or fnmatch(name, pattern) for pattern in patterns)
            if asked if patterns else usual or (gpu and key in ON_A_GPU):
                yield key


def main(options):
    confine(options.cores)
    folder, start, failed = options.folder.resolve(), time.monotonic(), []
    folder.mkdir(parents=True, exist_ok=True)
    machine, file = describe(options.device), folder / "results.json"
    kept = json.loads(file.read_text("utf-8")) if file.exists() else {}
    results, keys = kept.setdefault(machine, {}), list(chosen_parts(options.parts, "no GPU" not in machine))
    if not keys:
        sys.exit(f"No part is called that. They are: {', '.join(PARTS)}")
    for key in keys:
        if (key in results and not options.again) or time.monotonic() - start >= 60 * options.minutes:
            continue
        began, rows = time.monotonic(), measure(key, options.device, folder)
        print(f"{key}: {'failed' if rows is None else 'done'} in {time.monotonic() - began:.0f} s", file=sys.stderr)
        if rows is None:
            failed.append(key)
        else:
            results[key] = rows
            file.write_text(json.dumps(kept, indent=1), "utf-8")
    sys.stdout.buffer.write(f"{table(results, machine)}\n".encode())
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {', '.join(PARTS)}")
    parser.add_argument("parts", nargs="*", metavar="PART[/SIZE]", help="patterns, such as '*/small', fit or '*'")
    parser.add_argument("--cores", type=int, default=psutil.cpu_count(logical=False))
    parser.add_argument("--minutes", type=float, default=float("inf"), help="after which no part is begun")
    parser.add_argument("--again", action="store_true", help="also the parts that have rows")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "out/benchmarks", help="for inputs and rows")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    given = parser.parse_args()
    work(given.work, given.device, given.folder) if given.work else main(given)
