"""What each preset costs and changes, on the user's own weights."""

import json
import math
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..base.files import atomic, check_writable
from ..base.progress import Progress, silent
from ..base.settings import RoamPreset
from ..metrics.video import psnr
from .rig import Take, Watch
from .video import VideoJob
from .video_options import VideoOptions

PRESETS: tuple[RoamPreset, ...] = "paper", "standard", "draft"


def compare_presets(
    source: str | Path, *, out: str | Path, force: bool = False, progress: Progress = silent, **options: Any
) -> dict[str, Any]:
    """Write PRESET.mp4 and presets.json. Each preset gets the same noise and, in refine, the same clip."""
    asked, files = VideoOptions(**options), [Path(out, f"{preset}.mp4") for preset in PRESETS]
    check_writable(*files, table := Path(out, "presets.json"), force=force)
    rows: dict[str, Any] = {}
    takes: dict[str, Take] = {}
    # In a fresh folder: a finished piece would take no time.
    with atomic(*files, table) as drafts, TemporaryDirectory(dir=out) as work:
        clip = None
        for preset, draft in zip(PRESETS, drafts, strict=False):

            def named(stage: str, done: int, total: int, preset: str = preset) -> None:
                progress(f"{stage}, {preset}", done, total)

            job = VideoJob(Path(source), replace(asked, preset=preset), Path(work, preset), Watch(named))
            if job.segments:
                clip = clip or (job.roam()[0] if job.clips else job.start)
                takes[preset] = job.refine(clip, job.segments)
            else:
                takes[preset] = job.roam()[0]
            seconds, decibels = (
                job.stages.costs[asked.stage]["seconds"],
                psnr(takes[preset].frames(), takes["paper"].frames()),
            )
            rows[preset] = {
                "seconds": seconds,
                "speedup": round(rows.get("paper", {}).get("seconds", seconds) / seconds, 2),
                "psnr": round(decibels, 2) if math.isfinite(decibels) else None,
                "seam": takes[preset].write(draft).summary(),
            }
        report = job.report()
        result = {"version": 1, "stage": asked.stage, "presets": rows, **{k: report[k] for k in ("models", "backend")}}
        drafts[-1].write_text(json.dumps(result, indent=2) + "\n", "utf-8")
    return result
