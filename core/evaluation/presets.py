"""What each preset costs and changes, on the user's own weights."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.files import atomic, reserved
from ..base.progress import Progress, silent
from ..base.settings import Preset
from ..base.store import seconds_taken
from ..jobs.rig import Take, Watch
from ..jobs.video import VideoJob
from ..jobs.video_options import VideoOptions
from ..metrics.video import psnr

PRESETS: tuple[Preset, ...] = "paper", "standard", "draft"


def compare_presets(
    source: str | Path, *, out: str | Path, force: bool = False, progress: Progress = silent, **options: Any
) -> dict[str, Any]:
    """Write PRESET.mp4 and presets.json. Each preset gets the same noise and, in refine, the same clip."""
    asked, files = VideoOptions(**options), [Path(out, f"{preset}.mp4") for preset in PRESETS]
    with reserved(*files, table := Path(out, "presets.json"), force=force):
        takes: dict[Preset, Take] = {}
        clip = None
        for preset in PRESETS:

            def named(stage: str, done: int, total: int, preset: str = preset) -> None:
                progress(f"{stage}, {preset}", done, total)

            # A single step first, so that no preset pays for compiling or for choosing kernels.
            whole = replace(asked, preset=preset)
            for run in replace(whole, steps=1, segments=1 if asked.stage == "refine" else None), whole:
                job = VideoJob(Path(source), run, Path(out, "work"), Watch(named))
                if job.segments:
                    clip = clip or _clip_to_refine(Path(source), asked, Path(out, "work"), Watch(named))
                takes[preset] = job.refine(clip, job.segments) if job.segments else job.roam()[0]
        seconds = {preset: sum(map(seconds_taken, take.pieces)) for preset, take in takes.items()}
        rows = {}
        with atomic(*files, table) as drafts:
            for (preset, take), draft in zip(takes.items(), drafts, strict=False):
                decibels = psnr(take.frames(), takes["paper"].frames())
                rows[preset] = {
                    "seconds": round(seconds[preset], 2),
                    "speedup": round(seconds["paper"] / seconds[preset], 2),
                    "psnr": round(decibels, 2) if math.isfinite(decibels) else None,
                    "seam": take.write(draft).summary(),
                }
            report = job.report()
            result = {
                "version": 1,
                "stage": asked.stage,
                "presets": rows,
                **{k: report[k] for k in ("models", "backend")},
            }
            drafts[-1].write_text(json.dumps(result, indent=2) + "\n", "utf-8")
        return result


def _clip_to_refine(source: Path, asked: VideoOptions, work: Path, watch: Watch) -> Any:
    job = VideoJob(source, asked, work, watch)
    return job.roam()[0] if job.clips else job.footage
