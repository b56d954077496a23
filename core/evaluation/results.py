"""What every measurement leaves in its folder: metrics.json, a table and a plot."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from ..base.files import atomic
from ..jobs.report import hardware, versions
from ..metrics.video import WINDOWS, Figure
from .judges import QUALITIES, Judges

RESULTS_VERSION = 1
SCORES_VERSION = 1  # raise it when the same pictures come to get other figures
RESULT_FILES = "metrics.json", "metrics.md", "metrics.png"
LABELS = {
    "frames": "Frames",
    "faed": "FAED",
    "ssim": "SSIM",
    "lpips": "LPIPS",
    **{f"{name}_81": f"{name.upper()}, first 81 frames" for name in ("faed", "ssim", "lpips")},
    "psnr": "PSNR, dB",
    **{f"psnr_{last}": f"PSNR'{last}, dB" for last in WINDOWS},
    "loop": "Loop consistency",
    "seam": "Seam step, levels",
    "seam_ratio": "Seam step over other columns'",
    "brisque": "BRISQUE",
    "niqe": "NIQE",
    "inception": "Inception score",
    "clip": "CLIP score",
    **{name: f"CLIP-IQA {name}" for name in QUALITIES},
    "holes": "Holes, %",
    "gaps": "Gaps against the mesh, %",
    "surface_holes": "Holes in the surface, %",
    "minutes": "Minutes to build",
}
Figures = dict[str, Figure]


@dataclass
class Row:
    """Of a paper's table."""

    figures: Figures
    left_out: dict[str, str] = field(default_factory=dict)  # of a mean, and why

    @classmethod
    def mean_of(cls, samples: Sequence[Figures], unit: str) -> "Row":
        row = cls({})
        for name in dict.fromkeys(name for sample in samples for name in sample):
            found = [sample[name] for sample in samples if name in sample]
            values = [figure for figure in found if not isinstance(figure, str)]
            reasons = Counter(figure for figure in found if isinstance(figure, str))
            row.figures[name] = fmean(values) if values else "; ".join(reasons)
            if values and reasons:
                row.left_out[name] = "; ".join(f"{n} of {len(found)} {unit}: {why}" for why, n in reasons.items())
        return row


def numbers(figures: Figures) -> dict[str, float | None]:
    return {name: None if isinstance(figure, str) else round(figure, 5) for name, figure in figures.items()}


def _reasons(figures: Figures) -> dict[str, str]:
    return {name: figure for name, figure in figures.items() if isinstance(figure, str)}


def as_entry(figures: Figures) -> dict[str, Any]:
    """Of one video or scene in metrics.json."""
    return {"metrics": numbers(figures), "not_measured": _reasons(figures)}


def summarise(rows: Mapping[str, Row], judges: Judges, **own: Any) -> dict[str, Any]:
    return {
        "version": RESULTS_VERSION,
        "metrics": {name: numbers(row.figures) for name, row in rows.items()},
        "not_measured": {name: _reasons(row.figures) for name, row in rows.items()},
        "left_out": {name: row.left_out for name, row in rows.items()},
        "notes": [],
        "judges": judges.identities,
        "device": hardware(judges.device),
        "versions": versions() | {name: version(name) for name in ("torchmetrics", "open_clip_torch", "timm")},
        **own,
    }


def table(result: dict[str, Any]) -> str:
    """Markdown that is also readable as it is: a line for each metric, then why any is missing."""
    rows = result["metrics"]
    lines = [["", *rows]]
    for name in (name for name in LABELS if any(name in row for row in rows.values())):
        lines.append([LABELS[name], *("-" if row.get(name) is None else f"{row[name]:.4g}" for row in rows.values())])
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    notes = [*_remarks(result["not_measured"], "Not measured"), *_remarks(result["left_out"], "Left out of the mean")]
    notes += result["notes"]
    if "autoencoder" in result["judges"]:
        notes.append(f"FAED compares only with values under the same auto-encoder: {result['judges']['autoencoder']}.")
    return "\n".join([grid, *[""] * bool(notes), *(f"- {note}" for note in notes)]) + "\n"


def _remarks(by_row: dict[str, dict[str, str]], title: str) -> list[str]:
    """One for each reason."""
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for found in by_row.values():
        for name, why in found.items():
            labels[why][LABELS[name]] = None
    return [f"{title}: {'; '.join(names)} ({why})." for why, names in labels.items()]


def result_files(out: str | Path, *more: str) -> list[Path]:
    return [Path(out, name) for name in (*RESULT_FILES, *more)]


def write_result(result: dict[str, Any], files: Sequence[Path], *painters: Callable[[Path], None]) -> dict[str, Any]:
    """Each painter writes one of the pictures."""
    with atomic(*files) as (record, text, *pictures):
        record.write_text(json.dumps(result, indent=2, allow_nan=False) + "\n", "utf-8")
        text.write_text(table(result), "utf-8")
        for paint, picture in zip(painters, pictures, strict=True):
            paint(picture)
    return result
